"""What the verdicts and the signals show: status, advice, regions, slices and duplicates."""

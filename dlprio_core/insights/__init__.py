"""What is worked out from signals and verdicts for people to read."""

"""The ranker contract, refitting, and the methods that suit any task."""

"""Replaying a queue against known truth, to compare the methods."""

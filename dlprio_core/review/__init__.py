"""Verdicts, and the queues that ask for them."""

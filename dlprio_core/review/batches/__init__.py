"""Serving items in batches, and taking the answers."""

"""Guesses at an item's class, and how far to trust each."""

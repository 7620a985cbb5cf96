"""Slow, verdict-free results: their store, Ray, and the signals that need no task."""

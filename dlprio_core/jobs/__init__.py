"""Slow work for the app, done in worker processes."""

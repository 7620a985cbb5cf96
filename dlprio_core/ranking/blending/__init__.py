"""Pooling several guesses of an item's class into one, on arrays. `fused` is built on it."""

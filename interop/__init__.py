"""Checks against the real Label Studio and FiftyOne. Run them with `make interop`."""

"""The signals that only classification has."""

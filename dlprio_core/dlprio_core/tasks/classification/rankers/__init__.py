"""The rankers that only classification has."""

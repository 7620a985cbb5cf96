"""Each item belongs to one class."""

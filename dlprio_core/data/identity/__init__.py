"""Telling which of a source's rows is which item, however the source has been edited."""

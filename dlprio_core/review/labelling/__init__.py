"""The labels queue: its head, its audit items, and the labels that an engineer accepts."""

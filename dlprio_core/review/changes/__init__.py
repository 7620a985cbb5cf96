"""Keeping verdicts on their items and classes while the sources change."""

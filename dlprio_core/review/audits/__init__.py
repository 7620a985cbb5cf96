"""What the audit items say of the items that nobody has seen."""

"""A package for each kind of label. CONTRIBUTING.md says how to add one."""

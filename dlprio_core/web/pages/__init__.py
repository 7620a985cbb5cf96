"""The pages that belong to no task or feature."""

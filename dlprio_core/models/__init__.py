"""Running models. Only `device`, `spec`, `neighbours` and `probe` import without torch."""

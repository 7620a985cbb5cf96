"""Running models. The modules that take and give only arrays or settings import without torch."""

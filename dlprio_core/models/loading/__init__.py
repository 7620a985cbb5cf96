"""Finding and loading a user's model, its code and its weights."""

"""Fine-tuning a model, and training an auto-encoder."""

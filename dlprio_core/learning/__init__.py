"""New models from verdicts, and comparing them with the old."""

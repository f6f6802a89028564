"""Ready features: the rows of a 2-D array, such as a user's own embeddings."""

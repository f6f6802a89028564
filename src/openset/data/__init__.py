"""Finding and reading inputs, and writing tables."""

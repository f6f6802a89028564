"""The recipes that make a model."""

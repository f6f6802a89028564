"""A user's own classifier, which a model guards: it gives the class, and openset adds unknown."""

"""Guarding a user's own classifier: it names the classes, and openset decides what is unknown.

``attaching`` adds the classifier to a fit. ``checking`` first makes sure that it is being used in
the way that it was trained.
"""

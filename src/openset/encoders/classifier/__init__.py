"""Running a user's own classifier inside a model that guards it.

The classifier names the class, and openset adds the answer ``unknown``.
"""

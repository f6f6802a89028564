"""Putting a guard around a user's classifier, once it is seen to be used as it was trained."""

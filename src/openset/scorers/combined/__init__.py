"""Scorers that combine another with more evidence, or with weights for a table's columns."""

"""Turning a table of features into samples: choosing its columns, and coding its cells."""

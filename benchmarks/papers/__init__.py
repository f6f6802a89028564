"""The two published methods, DOC and FD."""

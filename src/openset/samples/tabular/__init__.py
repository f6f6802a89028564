"""Tables in files and in memory: the one reader, and rows of features with their columns."""

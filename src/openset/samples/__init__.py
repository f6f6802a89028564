"""The sample table, and the sources that fill it: folders, lists, packed sets, stores and video."""

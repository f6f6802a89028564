"""The kinds of input: how each is recognised, read, encoded by default and drawn."""

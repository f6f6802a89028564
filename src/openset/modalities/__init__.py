"""The kinds of input (images, graphs and tables): how each is recognised, read and drawn."""

"""The classes that files beside the images give them, with one module for each format."""

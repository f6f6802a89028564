"""The pictures of a fit or a benchmark, as PNG files."""

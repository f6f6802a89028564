"""Drawing the charts of a fit or a benchmark as PNG files, for the flag ``--figures``."""

"""Where work on many samples runs: on this machine's threads, or on a Ray cluster."""

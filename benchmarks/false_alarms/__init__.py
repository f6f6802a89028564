"""Whether the false-alarm rate holds."""

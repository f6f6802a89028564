"""Time, memory, and other processors."""

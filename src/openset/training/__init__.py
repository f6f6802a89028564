"""The training loop that every method shares, with its batches and its checkpoints."""

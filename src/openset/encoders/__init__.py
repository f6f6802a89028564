"""From samples to embeddings: backbones, trained tails, and the two runners."""

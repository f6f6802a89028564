"""The networks as PyTorch modules, which training, export and GPUs need."""

"""Networks as plain data, and the writing of their ONNX graphs. Nothing here needs PyTorch."""

"""A network as plain data, and writing its ONNX graph. Nothing here needs PyTorch."""

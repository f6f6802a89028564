"""A whole model as one ONNX file."""

"""Turning samples into embeddings.

An encoder preprocesses a sample and runs it through up to two networks. The *trunk* is a pretrained
backbone, or its first layers, and is frozen. The *tail* is trained on the user's samples. Both are
held as plain data, and are run by ONNX Runtime on a CPU or by PyTorch on a GPU.
"""

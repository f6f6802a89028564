"""These modules save a model to its file, and load it again.

The file is a zip of JSON, arrays and networks. It holds no Python code. docs/model-file.md
describes the format.
"""

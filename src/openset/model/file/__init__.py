"""Saving a model to its file, and loading it again. docs/model-file.md describes the format.

The file is a zip of JSON, arrays and networks. It holds no Python code.
"""

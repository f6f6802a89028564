"""Encoding and predicting on Ray Data."""

"""Anomaly scorers, one a file: each is fitted on samples and stored as arrays."""

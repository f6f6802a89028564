"""Measuring methods over many splits of a labelled set."""

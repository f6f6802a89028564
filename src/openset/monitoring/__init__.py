"""Noticing that new samples have changed: drift in a batch, and evidence over time."""

"""Errors, progress, threads and safe writing: what every other layer uses."""

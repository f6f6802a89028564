"""Errors, progress, threads, caches and safe writing: what every other layer uses."""

"""The code that several benchmarks share. Nothing here is a benchmark."""

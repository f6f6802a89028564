"""The programs that measure openset. ``python -m benchmarks`` lists them, and README.md has more.

A benchmark is a module in one of the topics' folders. Its docstring is its help, and its ``main``
is its command line.
"""

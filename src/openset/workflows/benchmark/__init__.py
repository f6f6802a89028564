"""Comparing methods over many splits of a labelled data set into known and unknown classes.

``splits`` makes the tasks, ``grid`` and ``entries`` make the configs to compare, ``running`` fits
and measures each config on each task, ``ledger`` caches the finished runs, and ``results`` holds
the figures.
"""

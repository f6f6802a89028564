"""Anomaly scorers: the rules that turn a sample's features into a novelty score and a class.

Start with ``scorer``, which defines the interface and shows how to write one. ``registry`` names
them all, ``recipe`` fits a scorer together with everything else that is learned, and ``own`` lets a
caller's detector stand in for one. The scorers themselves are in these folders, one a file:

- ``general`` judge one row of features for each sample, and include the defaults.
- ``papers`` are the rules and the baselines of the DOC and FD papers.
- ``patches`` find defects among the patches of a picture.
- ``combined`` wrap a scorer to add other evidence, or to weigh a table's columns.
- ``adjustments`` correct a fitted scorer's novelty.

``numerics`` holds the calculations that they share.
"""

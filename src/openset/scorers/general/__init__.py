"""The scorers that judge one row of features for each sample, including the defaults."""

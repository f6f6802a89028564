"""The decision rules of the DOC and FD papers, and the baselines that they compare against."""

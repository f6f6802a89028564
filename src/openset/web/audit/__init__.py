"""The audit's report: one HTML file on which the faults of a data set are reviewed."""

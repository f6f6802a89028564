"""The report: one HTML file that shows a model's verdicts on a set of samples."""

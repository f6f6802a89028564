"""One HTML file that shows the verdicts of a run."""

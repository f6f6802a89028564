"""One HTML file that shows the faults of a data set."""

"""Finding the faults of a data set: copies, outliers, strays and wrong labels."""

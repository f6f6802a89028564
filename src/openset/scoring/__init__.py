"""Arrays in, arrays out: scorers, calibration and metrics."""

"""Conformal prediction: choosing calibration samples, and ranking new scores among theirs."""

"""Split conformal prediction: groups, calibration splits, p-values and thresholds."""

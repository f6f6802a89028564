"""The calculations that several scorers share: distances, kernels, regressions and clusters."""

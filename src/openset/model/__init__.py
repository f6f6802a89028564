"""A fitted model, its config, its verdicts and its file."""

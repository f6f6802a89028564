"""A fitted model, its verdicts, its file, and its measurement against labels."""

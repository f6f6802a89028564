"""A fitted model: its configuration, its verdicts, what it tells the user, and its file."""

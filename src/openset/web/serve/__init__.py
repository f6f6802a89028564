"""The server of ``openset serve``, which answers uploaded files with a model's verdicts."""

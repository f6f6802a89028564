"""The methods, each of which makes an encoder and chooses a scorer for it."""

"""Losses, the objectives of DOC and FD, and the one loop that trains them."""

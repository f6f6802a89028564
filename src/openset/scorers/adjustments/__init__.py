"""Changes to a fitted scorer's novelty, learned from class sizes or examples of the unknown."""

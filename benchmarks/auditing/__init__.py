"""How well an audit finds the faults of a data set."""

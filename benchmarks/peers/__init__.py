"""Other libraries, wrapped as commands for the --peer flag of speed and defects."""

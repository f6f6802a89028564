"""Reading tables from files and from memory, and turning their rows into features."""

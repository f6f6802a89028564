"""Function call graphs: reading their files, and turning them into rows of numbers."""

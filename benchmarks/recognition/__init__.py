"""How well pictures of unknown classes are caught."""

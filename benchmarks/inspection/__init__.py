"""How well the patch method finds defects on parts."""

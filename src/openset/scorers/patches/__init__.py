"""The scorers that find defects by comparing a picture's patches with those of good parts."""

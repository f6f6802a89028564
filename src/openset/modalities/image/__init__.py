"""Images: reading them as a viewer shows them, and resizing them for a network."""

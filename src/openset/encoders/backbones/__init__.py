"""Finding a pretrained network's weights, and preparing it as a ``Network``."""

"""From the distances of a sample's patches to a map of the picture as it is displayed."""

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import OpensetError
from openset.data.preprocessing import Preprocessing
from openset.model.model import Model


def patch_preprocessing(model: Model) -> Preprocessing:
    """Refuses a model that has no patches."""
    if not (model.encoder and model.encoder.gives_patches):
        raise OpensetError(
            f"method {model.description.method} judges a sample whole, so it has no heatmaps; "
            "fit with --method patch"
        )
    assert isinstance(model.encoder.preprocessing, Preprocessing)
    return model.encoder.preprocessing


def spread_over(distances: Floats, size: tuple[int, int]) -> Floats:
    """Height x width, for a picture of that width and height."""
    grid = Image.fromarray(distances.astype(np.float32))
    return np.array(grid.resize(size, Image.Resampling.BICUBIC))

"""Where in a picture its strange patches lie."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.atomic import make_folder, replacing
from openset.base.errors import OpensetError
from openset.data.images import read_image
from openset.model.heat import patch_preprocessing, spread_over
from openset.model.model import Model

_MOST_SIDE = 2048
_USUAL = 0.75  # of the threshold, at most: the median patch may itself be strange
# From a usual patch (0) through the threshold (1): red, green, blue and opacity.
_LEVELS = (0.6, 0.85, 1.05, 1.6)
_COLOURS = ((255, 255, 255, 230), (230, 220, 110, 0), (0, 0, 0, 0), (0, 70, 130, 160))


class Heatmaps:
    """One PNG an input, laid out in ``folder`` as the inputs are under their common folder."""

    def __init__(self, folder: Path, model: Model, paths: Sequence[str], rate: float) -> None:
        self._intensity = patch_preprocessing(model).intensity
        self._threshold = hot_from(model, rate)
        self._folder = folder
        parents, resolved = {_absolute(path).parent for path in paths}, folder.resolve()
        self._root = Path(os.path.commonpath([*parents]))
        if any(parent.resolve().is_relative_to(resolved) for parent in parents):
            raise OpensetError(f"{folder} holds some of the inputs; give --heatmaps its own folder")
        make_folder(folder)

    def write(self, path: str, distances: Floats) -> None:
        target = self._folder / f"{_absolute(path).relative_to(self._root)}.png"
        picture = read_image(path, self._intensity, _MOST_SIDE).convert("RGB")
        picture.thumbnail((_MOST_SIDE, _MOST_SIDE))
        make_folder(target.parent)
        with replacing(target) as file:
            overlaid(picture, distances, self._threshold).save(file, "PNG", compress_level=1)


def hot_from(model: Model, rate: float) -> float:
    """At a rate of 0 nothing is unknown, and the strangest known sample sets the colours."""
    return min(model.calibration.threshold(rate), float(model.calibration.scores.max()))


def overlaid(picture: Image.Image, distances: Floats, threshold: float) -> Image.Image:
    """Clear where it is usual, yellow near the threshold, and red above it."""
    usual = min(float(np.median(distances)), _USUAL * threshold)
    levels = (spread_over(distances, picture.size) - usual) / ((threshold - usual) or 1e-6)
    bands = [np.interp(levels, _LEVELS, band).astype(np.uint8) for band in _COLOURS]
    colours = Image.fromarray(np.dstack(bands))
    result = Image.composite(colours.convert("RGB"), picture, colours.getchannel("A"))
    result.info = {}  # it is upright and sRGB, whatever the file's own metadata said
    return result


def _absolute(path: str) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))

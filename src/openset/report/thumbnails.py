"""The small pictures of a report, as base64 JPEGs."""

from base64 import b64encode

import numpy as np
from PIL import Image, ImageOps

from openset.base.arrays import Floats
from openset.base.errors import UnreadableError
from openset.data.graphs.matrix import SIDE, GraphPreprocessing
from openset.data.graphs.reading import read_graph
from openset.data.images import read_image
from openset.data.preprocessing import jpeg_of, within
from openset.model.model import Model
from openset.report.heatmaps import hot_from, overlaid

_SIDE = 176
_DARKEST = 5  # log(1 + calls)


def sample_pictures(model: Model, path: str, distances: Floats | None, rate: float) -> list[str]:
    """Itself, and then its heatmap if it has one. None if the file has since been lost."""
    preprocessing = model.encoder_for().preprocessing
    try:
        if isinstance(preprocessing, GraphPreprocessing):
            return [_text(_matrix(preprocessing.row(read_graph(path))))]
        image = read_image(path, preprocessing.intensity, _SIDE).convert("RGB")
    except UnreadableError:
        return []
    if distances is None:
        return [_text(within(image, min(_SIDE, max(image.size))))]
    image = within(image, _SIDE)
    return [_text(image), _text(overlaid(image, distances, hot_from(model, rate)))]


def example_picture(model: Model, row: int) -> str | None:
    if model.thumbnails:
        return b64encode(model.thumbnails[row]).decode()
    matrices = model.kind == "graphs" and not model.encoder_for().tail
    return _text(_matrix(model.examples.features[row])) if matrices else None


def _matrix(row: Floats) -> Image.Image:
    levels = (255 * np.sqrt(row.reshape(SIDE, SIDE).clip(0, _DARKEST) / _DARKEST)).astype(np.uint8)
    grey = Image.fromarray(levels).resize((2 * SIDE, 2 * SIDE), Image.Resampling.NEAREST)
    return ImageOps.colorize(grey, "white", "#10204a", mid="#4f8fd6")


def _text(image: Image.Image) -> str:
    return b64encode(jpeg_of(image, quality=75)).decode()

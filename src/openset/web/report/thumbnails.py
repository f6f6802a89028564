"""The small pictures of a report, as base64 JPEGs."""

from base64 import b64encode

from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import UnreadableError
from openset.modalities.image.modality import jpeg_of, within
from openset.model.model import Model
from openset.workflows.drawing import overlaid

_SIDE = 176


def sample_pictures(
    model: Model, path: str, anomaly_map: Floats | None, false_alarm: float
) -> list[str]:
    """Draw the sample, and then its heatmap if it has one. A file that was since lost has none."""
    try:
        image = model.modality.picture(path, _SIDE)
    except UnreadableError:
        return []
    if image is None or anomaly_map is None:
        return [_text(within(image, min(_SIDE, max(image.size))))] if image else []
    image = within(image, _SIDE)
    return [_text(image), _text(overlaid(image, anomaly_map, model.map_threshold(false_alarm)))]


def example_picture(model: Model, row: int) -> str | None:
    if model.examples.thumbnails:
        return b64encode(model.examples.thumbnails[row]).decode()
    if model.encoder.trunk or model.encoder.tail:
        return None
    image = model.modality.picture_of_row(model.examples.embeddings[row])
    return _text(image) if image else None


def _text(image: Image.Image) -> str:
    return b64encode(jpeg_of(image, quality=75)).decode()

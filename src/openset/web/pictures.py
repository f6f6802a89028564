"""What the pages show of a sample: its picture, its anomaly map, and the model's own examples."""

from base64 import b64encode
from typing import Any

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import UnreadableError
from openset.modalities.image.modality import jpeg_of, within
from openset.modalities.modality import Modality
from openset.model.model import Model, Prediction
from openset.samples.table import Source
from openset.scorers.numerics.neighbours import Neighbours

SMALL, LARGE = 176, 800  # pixels along the longer side
_LONGEST_NAME = 200  # characters of an example's name, counted from its end
_TINY = 64  # a picture up to this size is shown enlarged, and so are the flaws of a JPEG


class ClosestExamples:
    """Finds the examples to show beside a sample.

    They are of the class that its verdict names. The nearest of all may be of another class.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._indexes: dict[int, Neighbours] = {}  # by class number, each made on first use

    def of(self, prediction: Prediction, count: int) -> list[int]:
        """Give the rows of up to ``count`` of the model's examples, the closest first."""
        assert prediction.embedding is not None
        examples = self._model.examples
        label = int(self._model.class_numbers([prediction.verdict.closest_class])[0])
        rows = np.flatnonzero(examples.labels == label)
        if not rows.size:
            return []
        if label not in self._indexes:
            embeddings = self._model.normalized(examples.embeddings[rows])
            self._indexes[label] = Neighbours(embeddings, np.float32)
        _, nearest = self._indexes[label].nearest(prediction.embedding[None], count)
        return [int(row) for row in rows[nearest[0]]]


def sample_jpeg(modality: Modality, source: Source, side: int) -> bytes:
    """Draw a sample at no more than ``side`` pixels. One that cannot be read gives no bytes."""
    try:
        image = modality.picture(source, side)
    except UnreadableError:
        return b""
    return _jpeg(image, side)


def example_jpeg(model: Model, row: int) -> bytes:
    """Draw one of the examples from what the model keeps of it, if that is enough."""
    if model.examples.thumbnails:
        return model.examples.thumbnails[row]
    if model.encoder.trunk or model.encoder.tail:
        return b""
    return _jpeg(model.modality.picture_of_row(model.examples.embeddings[row]), SMALL)


def shown_example(model: Model, row: int) -> dict[str, str]:
    """Give an example's name, class and picture, as the pages take them."""
    return {
        "name": model.short_names[model.examples.ids[row]][-_LONGEST_NAME:],
        "label": str(model.classes[model.examples.labels[row]]),
        "picture": as_text(example_jpeg(model, row)),
    }


def as_text(content: bytes) -> str:
    return b64encode(content).decode()


def packed_map(anomaly_map: Floats | None) -> dict[str, Any] | None:
    """Pack a map in a byte a cell, for the page to colour at any threshold."""
    if anomaly_map is None:
        return None
    low, span = float(anomaly_map.min()), float(np.ptp(anomaly_map)) or 1.0
    levels = np.rint(255 * np.sqrt((anomaly_map - low) / span)).astype(np.uint8)
    return {
        "columns": levels.shape[1],
        "low": low,
        "span": span,
        "levels": as_text(levels.tobytes()),
    }


def _jpeg(image: Image.Image | None, side: int) -> bytes:
    if image is None:
        return b""
    image = within(image, min(side, max(image.size)))
    return jpeg_of(image, quality=95 if max(image.size) <= _TINY else 75 if side <= SMALL else 85)

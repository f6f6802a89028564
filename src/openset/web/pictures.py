"""What the pages show of a sample: its picture, its anomaly map, and the closest examples."""

from base64 import b64encode
from typing import Any

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import UnreadableError
from openset.modalities.image.modality import jpeg_of
from openset.modalities.image.resizing import resize_longer_side
from openset.modalities.modality import Modality
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.samples.table import Source
from openset.scorers.numerics.neighbours import Neighbours

# The pixels along the longer side of a picture in a list, and of one in the large view.
SMALL_SIDE = 176
LARGE_SIDE = 800
# Only this many characters at the end of an example's name are shown.
_LONGEST_NAME = 200
# A picture of up to this many pixels a side is shown enlarged, which would show a JPEG's flaws.
_TINY_SIDE = 64
# The JPEG quality for each size of picture.
_TINY_QUALITY = 95
_SMALL_QUALITY = 75
_LARGE_QUALITY = 85


class ClosestExamples:
    """Finds the training examples to show beside a sample.

    Only the examples of the verdict's closest class are searched. The nearest of all the examples
    may be of another class, and would then seem to contradict the verdict.

    Parameters
    ----------
    model : Model
        The model that makes the predictions, and whose examples are searched.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._indexes: dict[int, Neighbours] = {}  # by class number, each made on first use

    def find(self, prediction: Prediction, count: int) -> list[int]:
        """Find a sample's nearest neighbours among the examples of its closest class.

        Parameters
        ----------
        prediction : Prediction
            The model's prediction for a readable sample. It must hold the sample's embedding.
        count : int
            The most examples to find.

        Returns
        -------
        list of int
            Rows of ``model.examples``, the closest first.
        """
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
    """Read a sample and draw it as a JPEG.

    Parameters
    ----------
    modality : Modality
        The kind of sample, which knows how to read and draw one.
    source : Source
        Where the sample is read from, such as a path or an upload.
    side : int
        The most pixels along the longer side. A smaller picture is not enlarged.

    Returns
    -------
    bytes
        The JPEG, or no bytes if the sample cannot be read or has no picture.
    """
    try:
        image = modality.picture(source, side)
    except UnreadableError:
        return b""
    return _jpeg(image, side)


def _example_jpeg(model: Model, row: int) -> bytes:
    """Draw one of the model's examples, or give no bytes if the model keeps too little of it.

    Without a thumbnail, the embedding can be drawn only if it has not passed through a network.
    """
    if model.examples.thumbnails:
        return model.examples.thumbnails[row]
    if model.encoder.trunk or model.encoder.tail:
        return b""
    return _jpeg(model.modality.picture_of_row(model.examples.embeddings[row]), SMALL_SIDE)


def describe_example(model: Model, row: int) -> dict[str, str]:
    """Give what a page shows of one of the model's examples.

    Parameters
    ----------
    model : Model
        The model that keeps the example.
    row : int
        The example's row in ``model.examples``.

    Returns
    -------
    dict of str to str
        The example's short ``name``, its class as ``label``, and its ``picture`` as a JPEG in
        Base64, which is empty if there is none.
    """
    return {
        "name": model.short_names[model.examples.ids[row]][-_LONGEST_NAME:],
        "label": str(model.classes[model.examples.labels[row]]),
        "picture": as_base64(_example_jpeg(model, row)),
    }


def as_base64(content: bytes) -> str:
    """Encode bytes as Base64, so that JSON can carry them.

    Parameters
    ----------
    content : bytes
        A JPEG, or the cells of a map.

    Returns
    -------
    str
        The text, which is empty if there are no bytes.
    """
    return b64encode(content).decode()


def pack_map(anomaly_map: Floats | None) -> dict[str, Any] | None:
    """Pack an anomaly map into one byte a cell, so that a page can colour it at any threshold.

    A cell's novelty score is restored as ``low + span * (byte / 255) ** 2``. The square leaves
    finer steps among the low scores.

    Parameters
    ----------
    anomaly_map : ndarray of shape (n_rows, n_columns) or None
        The novelty score at each place of a picture, or None if the model makes no maps.

    Returns
    -------
    dict or None
        The number of ``columns``, ``low``, ``span``, and the bytes row by row in Base64 as
        ``levels``. This is the ``PackedMap`` of page/heatmap.js. None if there is no map.

    Examples
    --------
    >>> pack_map(np.array([[1.0, 1.0, 5.0]]))
    {'columns': 3, 'low': 1.0, 'span': 4.0, 'levels': 'AAD/'}
    """
    if anomaly_map is None:
        return None
    low = float(anomaly_map.min())
    span = float(np.ptp(anomaly_map)) or 1.0
    levels = np.rint(255 * np.sqrt((anomaly_map - low) / span)).astype(np.uint8)
    return {
        "columns": levels.shape[1],
        "low": low,
        "span": span,
        "levels": as_base64(levels.tobytes()),
    }


def _jpeg(image: Image.Image | None, side: int) -> bytes:
    """Shrink a picture to at most ``side`` pixels and encode it. None gives no bytes."""
    if image is None:
        return b""
    image = resize_longer_side(image, min(side, max(image.size)))
    if max(image.size) <= _TINY_SIDE:
        quality = _TINY_QUALITY
    elif side <= SMALL_SIDE:
        quality = _SMALL_QUALITY
    else:
        quality = _LARGE_QUALITY
    return jpeg_of(image, quality=quality)

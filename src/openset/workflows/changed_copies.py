"""Teaching a patch model that a change of light, or of a part's pose, is not a defect.

Some of each class's pictures are encoded once more, brighter or dimmer. They are also turned,
unless the pictures show that the part always lies the same way. The scorer learns these changed
copies beside the pictures themselves.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints
from openset.base.errors import UnreadableError
from openset.encoders.encoder import Encoder
from openset.executors.executor import Executor
from openset.modalities.image.pose import allowed_turns
from openset.modalities.views import relit_view
from openset.model.config import Config
from openset.samples.outputs import CHANGED, CHANGED_PATCHES, EMBEDDING, PATCHES, Output
from openset.samples.table import Samples

# The most changed copies of one class, for each pose that is allowed.
_COPIES_PER_POSE = 8
# A class with fewer pictures gets no copies. So few do not show the pose, and they are taken to be
# corrections to a class that has its copies already.
_LEAST_PICTURES = 4
# The most pictures of a class that are examined to tell whether its pose is fixed.
_PICTURES_FOR_POSE = 24
# A picture counts as square if its longer side is under this multiple of its shorter one.
_SQUARE_ASPECT_RATIO = 1.05


def add_changed_copies(
    samples: Samples, encoder: Encoder, config: Config, executor: Executor
) -> Samples:
    """Encode relit and turned copies of some pictures, and add their outputs to the table.

    Parameters
    ----------
    samples : Samples
        Encoded pictures. The table is returned as it is if it has no patches, has changed copies
        already, or has no sources to read.
    encoder : Encoder
        The encoder that made the table's outputs.
    config : Config
        The resolved choices. ``augment=False`` turns the copies off, and ``turns`` says whether
        parts may be turned.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.

    Returns
    -------
    Samples
        The table with the embedding and the patches of each row's copy. A row without a copy has an
        embedding of zeros, and patches of NaN.
    """
    wants_copies = PATCHES in samples.outputs and config.resolved.get("augment") is not False
    if not wants_copies or CHANGED in samples.outputs or not samples.sources:
        return samples
    rows_by_view = _choose_views(samples, encoder, config.resolved.get("turns"))

    embeddings = np.zeros_like(samples.embeddings)
    # Every row without a copy points to the first grid of patches, which holds only NaN.
    grids = [np.full_like(samples.outputs[PATCHES].store[0], np.nan)]
    grid_numbers = np.zeros(len(samples), np.int64)
    total = sum(map(len, rows_by_view.values()))
    with progress.task("Allowing for light and pose", total) as advance:
        for view, rows in rows_by_view.items():
            stream = encoder.encode([samples.sources[row] for row in rows], executor, view=view)
            for row, encoded in zip(rows, stream, strict=True):
                if encoded.outputs:
                    embeddings[row] = encoded.outputs[EMBEDDING]
                    grid_numbers[row] = len(grids)
                    grids.append(encoded.outputs[PATCHES])
                advance()
    copies = {CHANGED: Output.of(embeddings), CHANGED_PATCHES: Output(grids, grid_numbers)}
    return replace(samples, outputs={**samples.outputs, **copies})


def _choose_views(samples: Samples, encoder: Encoder, turns: bool | None) -> dict[str, list[int]]:
    """Choose the rows that get a changed copy, listed under the name of each copy's view."""
    rows_by_view = defaultdict(list)
    for label in np.unique(samples.labels[samples.labels >= 0]):
        rows = np.flatnonzero(samples.labels == label)
        rows = rows[np.argsort(samples.digests[rows])]  # an order that no file name changes
        if len(rows) < _LEAST_PICTURES:
            continue
        allowed = _allowed_turns(samples, rows[:_PICTURES_FOR_POSE], encoder, turns)
        # The turned poses come before the upright one, so that a few pictures cover every turn.
        poses = [*allowed[1:], 0]
        for number, row in enumerate(rows[: _COPIES_PER_POSE * len(poses)].tolist()):
            # The poses take turns, and each is brighter in one lap and dimmer in the next.
            lap, pose = divmod(number, len(poses))
            brighter = (lap + pose) % 2 == 0
            rows_by_view[relit_view(poses[pose], brighter=brighter)].append(row)
    return rows_by_view


def _allowed_turns(samples: Samples, rows: Ints, encoder: Encoder, turns: bool | None) -> list[int]:
    """List the numbers of quarter turns in which a class's parts may lie, starting with 0.

    ``turns`` is the user's setting. If it is None, the pictures in ``rows`` decide.
    """
    if turns is False:
        return [0]
    modality = encoder.modality
    pictures = []
    aspect_ratios = []
    for row in rows.tolist():
        with suppress(UnreadableError):
            loaded = modality.load(samples.sources[row])
            pictures.append(modality.row(loaded))
            size = modality.size_of(loaded)
            aspect_ratios.append(max(size) / min(size))
    if not pictures:
        return [0]
    # A quarter turn needs both the pictures and their grid of tiles to be square.
    square = np.median(aspect_ratios) < _SQUARE_ASPECT_RATIO and len(set(modality.tiling)) == 1
    if turns:
        return [0, 1, 2, 3] if square else [0, 2]
    return allowed_turns(pictures, square=bool(square))

"""Teaching a model of parts that a change of light, or of a free pose, is no fault.

Some of each class's pictures are encoded once more, brighter or dimmer. They are also turned,
unless the pictures show a fixed pose. The scorer learns those copies beside the pictures.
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
from openset.modalities.image.pose import free_turns
from openset.modalities.views import relit_view
from openset.model.config import Config
from openset.samples.outputs import CHANGED, CHANGED_PATCHES, EMBEDDING, PATCHES, Output
from openset.samples.table import Samples

_COPIES_A_TURN = 8  # of each class, for each pose that is allowed
_LEAST_PICTURES = 4  # fewer show no pose, and are corrections to a class that has its copies
_LOOKED_AT = 24  # pictures, to tell the pose
_MOST_STRETCH = 1.05  # of a picture that counts as square


def with_changed_copies(
    samples: Samples, encoder: Encoder, config: Config, executor: Executor
) -> Samples:
    """Add the outputs of the copies, if the table has patches and pictures that can be read."""
    wants_copies = PATCHES in samples.outputs and config.resolved.get("augment") is not False
    if not wants_copies or CHANGED in samples.outputs or not samples.sources:
        return samples
    turns = config.resolved.get("turns")
    wanted = defaultdict(list)  # the rows to encode in each view
    for label in np.unique(samples.labels[samples.labels >= 0]):
        rows = np.flatnonzero(samples.labels == label)
        rows = rows[np.argsort(samples.digests[rows])]  # an order that no file name changes
        if len(rows) < _LEAST_PICTURES:
            continue
        allowed = _allowed_turns(samples, rows[:_LOOKED_AT], encoder, turns)
        # The turns come first, so that a few pictures have every one.
        poses = [*allowed[1:], 0]
        for number, row in enumerate(rows[: _COPIES_A_TURN * len(poses)].tolist()):
            lap, pose = divmod(number, len(poses))
            wanted[relit_view(poses[pose], brighter=(lap + pose) % 2 == 0)].append(row)

    embeddings = np.zeros_like(samples.embeddings)
    grids = [np.full_like(samples.outputs[PATCHES].store[0], np.nan)]  # for a row with no copy
    places = np.zeros(len(samples), np.int64)
    total = sum(map(len, wanted.values()))
    with progress.task("Allowing for light and pose", total) as advance:
        for view, some in wanted.items():
            stream = encoder.encode([samples.sources[row] for row in some], executor, view=view)
            for row, encoded in zip(some, stream, strict=True):
                if encoded.outputs:
                    embeddings[row] = encoded.outputs[EMBEDDING]
                    places[row] = len(grids)
                    grids.append(encoded.outputs[PATCHES])
                advance()
    copies = {CHANGED: Output.of(embeddings), CHANGED_PATCHES: Output(grids, places)}
    return replace(samples, outputs={**samples.outputs, **copies})


def _allowed_turns(samples: Samples, rows: Ints, encoder: Encoder, turns: bool | None) -> list[int]:
    if turns is False:
        return [0]
    modality = encoder.modality
    pictures = []
    stretches = []
    for row in rows.tolist():
        with suppress(UnreadableError):
            loaded = modality.load(samples.sources[row])
            pictures.append(modality.row(loaded))
            stretches.append(max(size := modality.size_of(loaded)) / min(size))
    if not pictures:
        return [0]
    square = np.median(stretches) < _MOST_STRETCH and len(set(modality.tiling)) == 1
    if turns:
        return [0, 1, 2, 3] if square else [0, 2]
    return free_turns(pictures, square=bool(square))

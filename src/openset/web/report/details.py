"""The parts of a report that cover only some of its samples: pictures, groups and the t-SNE map.

These need a sample's embedding, which a run keeps only for the rows in ``Gathered.detailed``.
"""

from contextlib import closing
from typing import Any

import numpy as np

from openset.base.arrays import Floats
from openset.base.shell import quoted
from openset.base.streams import threaded_map, usable_cores
from openset.model.model import Model
from openset.samples.remote import without_secrets
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.web.pictures import (
    LARGE_SIDE,
    SMALL_SIDE,
    ClosestExamples,
    as_base64,
    describe_example,
    pack_map,
    sample_jpeg,
)
from openset.web.report.likeness import group_alike, tsne_map
from openset.workflows.gathering import Gathered

# The small pictures, the anomaly maps and the examples together may take this many bytes.
_SMALL_BYTES = 8_000_000
# The large pictures together may take this many bytes.
_LARGE_BYTES = 6_000_000
# A large picture is kept only if it has over this many times the bytes of the small one.
_LEAST_SIZE_RATIO = 1.5
# At most so many of the model's examples stand beside each sample, are drawn on the map, and are
# used to measure the spread of the known classes.
_EXAMPLES_BESIDE = 3
_EXAMPLES_MAPPED = 500
_EXAMPLES_MEASURED = 5000


def details_of(model: Model, run: Gathered) -> dict[str, Any]:
    """Draw the detailed rows and their closest examples, until the page has no more room.

    Parameters
    ----------
    model : Model
        The model that made the predictions, and keeps the examples.
    run : Gathered
        The run to report. Its detailed rows are drawn in their order, the most telling first.

    Returns
    -------
    dict
        ``details`` holds the ``Detail`` of page/run.js for each row that was drawn. ``examples``
        holds each example that a detail refers to, by its row among the model's examples.
    """
    closest = ClosestExamples(model)
    details: dict[int, dict[str, Any]] = {}
    examples: dict[int, dict[str, str]] = {}
    small_bytes = 0
    large_bytes = 0

    def draw(row: int) -> tuple[str, str]:
        """Give a row's small and large pictures in Base64. Without room, the large is empty."""
        source = run.sources[row]
        small = sample_jpeg(model.modality, source, SMALL_SIDE)
        large = (
            sample_jpeg(model.modality, source, LARGE_SIDE) if large_bytes < _LARGE_BYTES else b""
        )
        return as_base64(small), as_base64(large)

    # Closing the stream stops the drawing when the loop ends early.
    with closing(threaded_map(draw, list(run.detailed), usable_cores())) as drawn:
        for (row, prediction), (small, large) in zip(run.detailed.items(), drawn, strict=True):
            near = closest.find(prediction, _EXAMPLES_BESIDE)
            anomaly_map = pack_map(prediction.anomaly_map)
            details[row] = {"small": small, "map": anomaly_map, "near": near}
            small_bytes += len(small) + len(str(anomaly_map))
            if len(large) > _LEAST_SIZE_RATIO * len(small) and large_bytes < _LARGE_BYTES:
                details[row]["large"] = large
                large_bytes += len(large)
            for example in set(near) - examples.keys():
                examples[example] = describe_example(model, example)
                small_bytes += len(examples[example]["picture"])
            if small_bytes > _SMALL_BYTES:
                break
    return {"details": details, "examples": examples}


def groups_of(model: Model, run: Gathered, false_alarm: float) -> list[list[dict[str, Any]]]:
    """Find groups of look-alike samples among the detailed rows that are unknown.

    Parameters
    ----------
    model : Model
        The model that made the predictions. Its classes show how alike a group must be.
    run : Gathered
        The run to report.
    false_alarm : float
        The false-alarm rate that decides which rows are unknown.

    Returns
    -------
    list of list of dict
        The groups, the largest first. Each member has its ``row``, and as ``word`` its path quoted
        for a shell, from which the page makes an ``openset add`` command.
    """
    thresholds = model.calibration.thresholds(false_alarm, len(model.classes))
    rows = [row for row in run.detailed if run.novelty[row] > thresholds[run.closest[row]]]

    def member(row: int) -> dict[str, Any]:
        source = run.sources[row]
        place = source if isinstance(source, str) else run.paths[row]
        return {"row": row, "word": shell_word(without_secrets(place))}

    groups = group_alike(_embeddings_of(run, rows), _subsample_examples(model, _EXAMPLES_MEASURED))
    return [[member(rows[position]) for position in group] for group in groups]


def map_of(model: Model, run: Gathered) -> dict[str, Any]:
    """Lay out the detailed rows and some of the model's examples on one flat map.

    Parameters
    ----------
    model : Model
        The model whose examples show where the known classes lie.
    run : Gathered
        The run to report.

    Returns
    -------
    dict
        The points of the ``samples``, each with its ``row``, and of the ``examples``, each with its
        class number as ``label``. A point's ``x`` and ``y`` run from 0 to 1.
    """
    rows = list(run.detailed)
    if not rows:
        return {"samples": [], "examples": []}
    examples = _subsample_examples(model, _EXAMPLES_MAPPED)
    embeddings = np.concatenate([_embeddings_of(run, rows), examples.embeddings])
    points = tsne_map(embeddings).round(3).tolist()
    sample_points = zip(rows, points[: len(rows)], strict=True)
    example_points = zip(examples.labels.tolist(), points[len(rows) :], strict=True)
    return {
        "samples": [{"row": row, "x": x, "y": y} for row, (x, y) in sample_points],
        "examples": [{"label": label, "x": x, "y": y} for label, (x, y) in example_points],
    }


def shell_word(path: str) -> str:
    """Quote a path as one argument of a command, which cannot be taken for a flag.

    Parameters
    ----------
    path : str
        A path or an address. If it starts with a hyphen, ``./`` is put before it.

    Returns
    -------
    str
        The path, quoted for this system's shell where that is needed.
    """
    return quoted(f"./{path}" if path.startswith("-") else path)


def _embeddings_of(run: Gathered, rows: list[int]) -> Floats:
    return np.array([run.detailed[row].embedding for row in rows])


def _subsample_examples(model: Model, most: int) -> Samples:
    """Choose up to ``most`` of the model's examples at random, with normalised embeddings."""
    examples = model.examples[subsample(model.examples.labels, np.random.default_rng(0), most)]
    return examples.with_embeddings(model.normalized(examples.embeddings))

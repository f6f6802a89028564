"""What a report shows of only some rows: their pictures, their groups, and the map."""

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
    LARGE,
    SMALL,
    ClosestExamples,
    as_text,
    packed_map,
    sample_jpeg,
    shown_example,
)
from openset.web.report.likeness import flat_map, groups_in
from openset.workflows.gathering import Gathered

_SMALL_BYTES = 8_000_000  # of all the small pictures, maps and examples
_LARGE_BYTES = 6_000_000  # of all the large pictures
_LARGER = 1.5  # times the bytes of the small picture, for a large one to be worth keeping
_EXAMPLES_BESIDE = 3  # each sample
_EXAMPLES_MAPPED = 500
_EXAMPLES_MEASURED = 5000  # to learn how tight a known class is


def details_of(model: Model, run: Gathered) -> dict[str, Any]:
    """Draw the detailed rows and their closest examples, for as long as there is room."""
    closest = ClosestExamples(model)
    details: dict[int, dict[str, Any]] = {}
    examples: dict[int, dict[str, str]] = {}
    small_bytes = large_bytes = 0

    def draw(row: int) -> tuple[str, str]:
        source = run.sources[row]
        small = sample_jpeg(model.modality, source, SMALL)
        large = sample_jpeg(model.modality, source, LARGE) if large_bytes < _LARGE_BYTES else b""
        return as_text(small), as_text(large)

    with closing(threaded_map(draw, [*run.detailed], usable_cores())) as drawn:
        for (row, prediction), (small, large) in zip(run.detailed.items(), drawn, strict=True):
            near = closest.of(prediction, _EXAMPLES_BESIDE)
            anomaly_map = packed_map(prediction.anomaly_map)
            details[row] = {"small": small, "map": anomaly_map, "near": near}
            small_bytes += len(small) + len(str(anomaly_map))
            if len(large) > _LARGER * len(small) and large_bytes < _LARGE_BYTES:
                details[row]["large"] = large
                large_bytes += len(large)
            for example in set(near) - examples.keys():
                examples[example] = shown_example(model, example)
                small_bytes += len(examples[example]["picture"])
            if small_bytes > _SMALL_BYTES:
                break
    return {"details": details, "examples": examples}


def groups_of(model: Model, run: Gathered, false_alarm: float) -> list[list[dict[str, Any]]]:
    """Group the unknown rows that look alike. Each member has its place as a word for a shell."""
    thresholds = model.calibration.thresholds(false_alarm, len(model.classes))
    rows = [row for row in run.detailed if run.novelty[row] > thresholds[run.closest[row]]]

    def member(row: int) -> dict[str, Any]:
        source = run.sources[row]
        place = source if isinstance(source, str) else run.paths[row]
        return {"row": row, "word": shell_word(without_secrets(place))}

    groups = groups_in(_features(run, rows), _some_examples(model, _EXAMPLES_MEASURED))
    return [[member(rows[at]) for at in group] for group in groups]


def map_of(model: Model, run: Gathered) -> dict[str, Any]:
    """Lay out the detailed rows among some of the model's examples."""
    rows = [*run.detailed]
    if not rows:
        return {"samples": [], "examples": []}
    examples = _some_examples(model, _EXAMPLES_MAPPED)
    points = flat_map(np.concatenate([_features(run, rows), examples.embeddings])).round(3).tolist()
    of_rows = zip(rows, points[: len(rows)], strict=True)
    of_examples = zip(examples.labels.tolist(), points[len(rows) :], strict=True)
    return {
        "samples": [{"row": row, "x": x, "y": y} for row, (x, y) in of_rows],
        "examples": [{"label": label, "x": x, "y": y} for label, (x, y) in of_examples],
    }


def shell_word(path: str) -> str:
    """Quote a path for the shell, so that it is never taken for a flag."""
    return quoted(f"./{path}" if path.startswith("-") else path)


def _features(run: Gathered, rows: list[int]) -> Floats:
    return np.array([run.detailed[row].embedding for row in rows])


def _some_examples(model: Model, most: int) -> Samples:
    some = model.examples[subsample(model.examples.labels, np.random.default_rng(0), most)]
    return some.with_embeddings(model.normalized(some.embeddings))

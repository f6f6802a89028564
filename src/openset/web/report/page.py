"""One HTML file that shows a run. The page's own script draws it from the values given here."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from openset.base import progress
from openset.base.atomic import replacing
from openset.base.streams import threaded_map, usable_cores
from openset.model.model import Model
from openset.samples.remote import without_secrets
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.web.pages import embedded, render
from openset.web.pictures import LARGE, SMALL, as_text, example_jpeg, packed_map, sample_jpeg
from openset.web.report.likeness import flat_map, groups_in
from openset.web.scale import rounded, scale_of
from openset.workflows.evaluate import answering_folders
from openset.workflows.gathering import Gathered
from openset.workflows.metrics import Roc
from openset.workflows.update import is_editable

_PICTURE_BYTES, _LARGE_BYTES, _NAME_BYTES = 8_000_000, 6_000_000, 6_000_000
_NEIGHBOURS, _EXAMPLES_MAPPED, _EXAMPLES_MEASURED = 3, 500, 5000
_MOST_ERRORS, _ROC_POINTS, _LEAST_NAME = 5000, 400, 8


def write_report(
    path: Path,
    model: Model,
    model_file: Path,
    run: Gathered,
    false_alarm: float,
    figures: Mapping[str, float | None] | None = None,
) -> None:
    with replacing(path) as file:
        file.write(report_of(model, model_file, run, false_alarm, figures))


def report_of(
    model: Model,
    model_file: Path | None,
    run: Gathered,
    false_alarm: float,
    figures: Mapping[str, float | None] | None,
) -> bytes:
    """Make the page. ``figures`` are those of an evaluation that no threshold changes."""
    with progress.task("Drawing the report"):
        # A page is passed on, so it holds no address's password or signature.
        failed = {without_secrets(name): why for name, why in run.errors.items()}
        run = replace(run, paths=[*map(without_secrets, run.paths)], errors=failed)
        folder = _common_folder([*run.paths, *run.errors])
        names = _within_budget([path.removeprefix(folder) for path in run.paths])
        errors = [[name.removeprefix(folder), why] for name, why in run.errors.items()]
        data = {
            "folder": folder,
            "noun": model.modality.noun,
            "classes": [str(name) for name in model.classes],
            "rate": false_alarm,
            "scale": scale_of(model, false_alarm),
            "command": f"openset add {_word(str(model_file))}",
            "editable": model_file is not None and is_editable(model),
            "names": names,
            "novelty": rounded(run.novelty),
            "pValues": rounded(run.p_values),
            "closest": run.closest.tolist(),
            "confidence": np.rint(100 * run.confidence).astype(int).tolist(),
            "errors": errors[:_MOST_ERRORS],
            "errorCount": len(errors),
            **_details(model, run, false_alarm),
            "labelled": _labelled(model, run, figures or {}),
        }
        shown = {"config": model.config, "warnings": run.warnings, "data": embedded(data)}
        return render(__package__, title=model_file.name if model_file else "Report", **shown)


def _details(model: Model, run: Gathered, false_alarm: float) -> dict[str, Any]:
    if not (rows := np.array([*run.detailed], int)).size:
        return {"details": {}, "examples": {}, "groups": [], "map": {"rows": [], "examples": []}}
    features = np.array([each.embedding for each in run.detailed.values()])
    nearest = model.neighbours.nearest(features, _NEIGHBOURS)[1].tolist()
    details: dict[int, dict[str, Any]] = {}
    examples: dict[int, list[object]] = {}
    spent = on_large = 0

    def draw(row: int) -> list[str]:
        sides = (SMALL, LARGE) if on_large < _LARGE_BYTES else (SMALL, SMALL)
        pictures = {side: sample_jpeg(model.modality, run.sources[row], side) for side in {*sides}}
        return [as_text(pictures[side]) for side in sides]

    with closing(threaded_map(draw, rows.tolist(), usable_cores())) as drawn:
        for row, near, (small, large) in zip(rows.tolist(), nearest, drawn, strict=True):
            anomaly_map = packed_map(run.detailed[row].anomaly_map)
            details[row] = {"small": small, "map": anomaly_map, "near": near}
            if reason := run.detailed[row].reason:
                details[row]["reason"] = reason
            if len(large) > 1.5 * len(small) and on_large < _LARGE_BYTES:
                details[row]["large"], on_large = large, on_large + len(large)
            for example in set(near) - examples.keys():
                examples[example] = [
                    model.short_names[model.examples.ids[example]][-200:],
                    int(model.examples.labels[example]),
                    picture := as_text(example_jpeg(model, example)),
                ]
                spent += len(picture)
            if (spent := spent + len(small) + len(str(anomaly_map))) > _PICTURE_BYTES:
                break
    thresholds = model.calibration.thresholds(false_alarm, len(model.classes))
    unknown = run.novelty[rows] > thresholds[run.closest[rows]]
    groups = groups_in(features[unknown], _some_examples(model, _EXAMPLES_MEASURED))
    mapped = _some_examples(model, _EXAMPLES_MAPPED)
    points = flat_map(np.concatenate([features, mapped.embeddings])).round(3).tolist()
    return {
        "details": details,
        "examples": examples,
        "groups": [
            [[row, _word(run.paths[row])] for row in rows[unknown][group].tolist()]
            for group in groups
        ],
        "map": {
            "rows": [[row, *point] for row, point in zip(rows.tolist(), points, strict=False)],
            "examples": [
                [label, *point]
                for label, point in zip(mapped.labels.tolist(), points[len(rows) :], strict=True)
            ],
        },
    }


def _labelled(
    model: Model, run: Gathered, figures: Mapping[str, float | None]
) -> dict[str, Any] | None:
    if run.truth is None:
        return None
    curve, known = None, run.truth >= 0
    if known.any() and not known.all():
        roc = Roc(run.novelty[known], run.novelty[~known])
        points = np.column_stack([roc.false_positives, roc.recall])
        curve = points[np.unique(np.linspace(0, len(points) - 1, _ROC_POINTS).astype(int))]
    folders, answers = answering_folders(model)
    return {
        "folders": [*folders],
        "answers": answers,
        "truth": run.truth.tolist(),
        "roc": None if curve is None else curve.round(4).tolist(),
        "figures": [[words, value] for words, value in figures.items() if value is not None],
        "mistakes": run.mistakes,
    }


def _some_examples(model: Model, most: int) -> Samples:
    some = model.examples[subsample(model.examples.labels, np.random.default_rng(0), most)]
    return some.with_embeddings(model.normalized(some.embeddings))


def _common_folder(paths: Sequence[str]) -> str:
    start = os.path.commonprefix(paths)  # noqa: RUF071 - cut back to a whole folder below
    return start[: max(start.rfind("/"), start.rfind(os.sep)) + 1]


def _within_budget(names: list[str]) -> list[str]:
    """Keep only the ends of the names, if they would make the file too large."""
    most = max(map(len, names), default=0)
    while most > _LEAST_NAME and len(embedded(names).encode()) > _NAME_BYTES:
        most = most * 3 // 4
        names = [name if len(name) <= most else "…" + name[1 - most :] for name in names]
    return names


def _word(path: str) -> str:
    """Quote a path for a POSIX shell, so that it is never taken for a flag."""
    return shlex.quote("./" * path.startswith("-") + path)

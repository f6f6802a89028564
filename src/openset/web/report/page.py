"""One HTML file that shows a run. Its script draws it from the ``Run`` of page/run.js."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from openset.base import progress
from openset.base.atomic import replacing
from openset.base.shell import IS_WINDOWS
from openset.model.model import Model
from openset.samples.remote import without_secrets
from openset.web.pages import embedded, render
from openset.web.report.details import details_of, groups_of, map_of, shell_word
from openset.web.scale import rounded, scale_of
from openset.workflows.evaluate import answering_folders
from openset.workflows.gathering import Gathered
from openset.workflows.metrics import Roc
from openset.workflows.update import is_editable

_NAME_BYTES = 6_000_000  # of all the names together
_LEAST_NAME = 8  # characters that a name keeps, however many there are
_MOST_ERRORS = 5000
_ROC_POINTS = 400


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
        paths = [without_secrets(path) for path in run.paths]
        failed = {without_secrets(path): why for path, why in run.errors.items()}
        folder = _common_folder([*paths, *failed])
        errors = [{"name": path.removeprefix(folder), "why": why} for path, why in failed.items()]
        can_be_taught = model_file is not None and is_editable(model)
        data = {
            "folder": folder,
            "noun": model.modality.noun,
            "inspecting": model.has_maps,
            "classes": [str(name) for name in model.classes],
            "rate": false_alarm,
            "scale": scale_of(model, false_alarm),
            "onWindows": IS_WINDOWS,
            "addCommand": f"openset add {shell_word(str(model_file))}" if can_be_taught else None,
            "names": _within_budget([path.removeprefix(folder) for path in paths]),
            "novelty": rounded(run.novelty),
            "pValues": rounded(run.p_values),
            "closest": run.closest.tolist(),
            "confidence": np.rint(100 * run.confidence).astype(int).tolist(),
            "reasons": run.reasons,
            "errors": errors[:_MOST_ERRORS],
            "errorCount": len(errors),
            **details_of(model, run),
            "groups": groups_of(model, run, false_alarm),
            "map": map_of(model, run),
            "labelled": _labelled(model, run, figures or {}),
        }
        return render(
            __package__,
            title=model_file.name if model_file else "Report",
            config=model.config,
            inspecting=model.has_maps,
            noun=model.modality.noun,
            warnings=run.warnings,
            data=embedded(data),
        )


def _labelled(
    model: Model, run: Gathered, figures: Mapping[str, float | None]
) -> dict[str, Any] | None:
    if run.truth is None:
        return None
    curve = None
    known = run.truth >= 0
    if known.any() and not known.all():
        roc = Roc(run.novelty[known], run.novelty[~known])
        some = np.unique(np.linspace(0, len(roc.recall) - 1, _ROC_POINTS).astype(int))
        curve = {
            "falseAlarms": roc.false_positives[some].round(4).tolist(),
            "caught": roc.recall[some].round(4).tolist(),
        }
    folders, answers = answering_folders(model)
    return {
        "folders": [*folders],
        "answers": answers,
        "truth": run.truth.tolist(),
        "roc": curve,
        "figures": [
            {"name": name, "value": value} for name, value in figures.items() if value is not None
        ],
        "mistakes": run.mistakes,
    }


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

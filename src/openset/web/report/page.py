"""Making the report: one HTML file that shows a model's verdicts on a set of samples.

This module gathers the data, which page/run.js describes as ``Run``. The page's script draws it.
"""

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
from openset.web.pages import embedded_json, render
from openset.web.report.details import details_of, groups_of, map_of, shell_word
from openset.web.scale import round_for_page, slider_scale
from openset.workflows.gathering import Gathered
from openset.workflows.known_folders import number_known_folders
from openset.workflows.metrics import Roc
from openset.workflows.update import is_editable

# The names of all the samples together may take this many bytes.
_NAME_BYTES = 6_000_000
# Names are not shortened any further once the longest has no more characters than this.
_LEAST_NAME = 8
# At most this many unreadable files are listed.
_MOST_ERRORS = 5000
# The ROC curve is drawn through at most this many points.
_ROC_POINTS = 400


def write_report(
    path: Path,
    model: Model,
    model_file: Path,
    run: Gathered,
    false_alarm: float,
    figures: Mapping[str, float | None] | None = None,
) -> None:
    """Make the report of a run, and write it to a file.

    Parameters
    ----------
    path : Path
        The HTML file to write. It is replaced if it exists.
    model : Model
        The model that made the predictions.
    model_file : Path
        The model's file, which is named in the page's title and in the commands that it suggests.
    run : Gathered
        The predictions to show, strangest first.
    false_alarm : float
        The false-alarm rate at which the page's slider starts.
    figures : mapping of str to float or None, optional
        The measures of an evaluation that no threshold changes, as for ``report_of``.

    Raises
    ------
    OpensetError
        If the file cannot be written.
    """
    with replacing(path) as file:
        file.write(report_of(model, model_file, run, false_alarm, figures))


def report_of(
    model: Model,
    model_file: Path | None,
    run: Gathered,
    false_alarm: float,
    figures: Mapping[str, float | None] | None,
) -> bytes:
    """Make the report of a run, as one page that needs no other file and no network.

    Parameters
    ----------
    model : Model
        The model that made the predictions.
    model_file : Path or None
        The model's file, which is named in the page's title and in the commands that it suggests.
        With None the page suggests no commands.
    run : Gathered
        The predictions to show, strangest first. If their true classes are known, the page also
        shows an evaluation.
    false_alarm : float
        The false-alarm rate at which the page's slider starts.
    figures : mapping of str to float or None, or None
        The measures of an evaluation that no threshold changes, such as the AUROC, by the words to
        show for them. A measure that is None is left out.

    Returns
    -------
    bytes
        The HTML, in UTF-8.
    """
    with progress.task("Drawing the report"):
        # Reports get shared, so passwords and signatures are taken out of the addresses.
        paths = [without_secrets(path) for path in run.paths]
        failed = {without_secrets(path): why for path, why in run.errors.items()}
        folder = _common_folder([*paths, *failed])
        errors = [{"name": path.removeprefix(folder), "why": why} for path, why in failed.items()]
        can_be_taught = model_file is not None and is_editable(model)
        data = {
            "folder": folder,
            "noun": model.modality.noun,
            # The page then speaks of good and faulty parts, and not of known and unknown.
            "inspecting": model.has_maps,
            "classes": [str(name) for name in model.classes],
            "rate": false_alarm,
            "scale": slider_scale(model, false_alarm),
            "onWindows": IS_WINDOWS,
            "addCommand": f"openset add {shell_word(str(model_file))}" if can_be_taught else None,
            "names": _shorten_names([path.removeprefix(folder) for path in paths]),
            "novelty": round_for_page(run.novelty),
            "pValues": round_for_page(run.p_values),
            "closest": run.closest.tolist(),
            "confidence": np.rint(100 * run.confidence).astype(int).tolist(),
            "reasons": run.reasons,
            "errors": errors[:_MOST_ERRORS],
            "errorCount": len(errors),
            **details_of(model, run),
            "groups": groups_of(model, run, false_alarm),
            "map": map_of(model, run),
            "labelled": _evaluation_of(model, run, figures or {}),
        }
        return render(
            __package__,
            title=model_file.name if model_file else "Report",
            config=model.config,
            inspecting=model.has_maps,
            noun=model.modality.noun,
            warnings=run.warnings,
            data=embedded_json(data),
        )


def _evaluation_of(
    model: Model, run: Gathered, figures: Mapping[str, float | None]
) -> dict[str, Any] | None:
    """Give the ``Labelled`` of page/run.js, or None if the true classes are not known."""
    if run.truth is None:
        return None
    curve = None
    known = run.truth >= 0
    if known.any() and not known.all():
        roc = Roc(run.novelty[known], run.novelty[~known])
        drawn_points = np.unique(np.linspace(0, len(roc.recall) - 1, _ROC_POINTS).astype(int))
        curve = {
            "falseAlarms": roc.false_positives[drawn_points].round(4).tolist(),
            "caught": roc.recall[drawn_points].round(4).tolist(),
        }
    folders, answers = number_known_folders(model)
    return {
        "folders": list(folders),
        "answers": answers,
        "truth": run.truth.tolist(),
        "roc": curve,
        "figures": [
            {"name": name, "value": value} for name, value in figures.items() if value is not None
        ],
        "mistakes": run.mistakes,
    }


def _common_folder(paths: Sequence[str]) -> str:
    """Give the folder that all the paths start with, including its last separator."""
    start = os.path.commonprefix(paths)  # noqa: RUF071 - cut back to a whole folder below
    return start[: max(start.rfind("/"), start.rfind(os.sep)) + 1]


def _shorten_names(names: list[str]) -> list[str]:
    """Cut off the beginnings of the longest names, if the names would make the file too large."""
    longest = max(map(len, names), default=0)
    while longest > _LEAST_NAME and len(embedded_json(names).encode()) > _NAME_BYTES:
        longest = longest * 3 // 4
        names = [name if len(name) <= longest else "…" + name[1 - longest :] for name in names]
    return names

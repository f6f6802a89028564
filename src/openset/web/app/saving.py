"""What the user takes away: the table, the report and the model."""

import io
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from openset.base.errors import OpensetError
from openset.base.table_files import write_csv
from openset.executors.executor import Executor
from openset.model.file import save_model
from openset.model.model import Model
from openset.model.verdict import COLUMNS, UNKNOWN, Verdict
from openset.web.app.learning import Learned
from openset.web.app.project import State
from openset.web.report.page import report_of
from openset.workflows.batch import Judging
from openset.workflows.gathering import Gathered
from openset.workflows.inspection import Inspection

# The name under which the browser saves each kind of file.
NAMES = {"table": "verdicts.csv", "report": "report.html", "model": "model.openset"}


def at_rate(learned: Learned, state: State) -> Model:
    """Give the learned model with the false-alarm rate that the user has chosen."""
    if not (model := learned.model):
        raise OpensetError("there is no model yet; show it what you know first")
    return replace(model, config=replace(model.config, false_alarm=state.rate))


def final_verdicts(learned: Learned, state: State, paths: Sequence[str]) -> list[Verdict]:
    """Give the verdict on each readable result, at the user's rate and with the user's answers."""
    if not state.checked:
        files = [number for number in state.results if number not in learned.errors]
        return _with_answers((Verdict(path=paths[number]) for number in files), files, state)
    files = [number for number in state.checked if number in learned.predictions]
    found = [learned.predictions[number].verdict for number in files]
    novelty = np.array([verdict.novelty for verdict in found])
    closest = [str(verdict.closest_class) for verdict in found]
    answers = at_rate(learned, state).answers(novelty, closest, state.rate)
    fresh = (Verdict(path=paths[n], **answer) for n, answer in zip(files, answers, strict=True))
    return _with_answers(fresh, files, state)


def saved(
    kind: str, learned: Learned, state: State, paths: Sequence[str], executor: Executor, near: Path
) -> bytes:
    """Make the file that the commands would. ``near`` is a folder to work in."""
    model = at_rate(learned, state)
    if kind == "model":
        with TemporaryDirectory(dir=near) as folder:
            path = Path(folder, NAMES["model"])
            save_model(model, path)
            return path.read_bytes()

    judging = Judging(model, state.rate)
    sources = [paths[number] for number in state.results]
    if kind == "report":
        inspection = Inspection(judging, draw_report=_draw_report)
        return inspection.run(sources, nullcontext(executor)).page

    verdicts: list[Verdict] = []
    Inspection(judging, receive=verdicts.extend).run(sources, nullcontext(executor))
    table = io.BytesIO()
    write_csv(table, COLUMNS, map(vars, _with_answers(verdicts, state.results, state)))
    return table.getvalue()


def _draw_report(model: Model, gathered: Gathered, false_alarm: float) -> bytes:
    return report_of(model, Path(NAMES["model"]), gathered, false_alarm, None)


def _with_answers(found: Iterable[Verdict], files: Iterable[int], state: State) -> list[Verdict]:
    """Put the user's label in place of the model's, for each file that the user has labelled."""
    return [
        replace(verdict, label=label, is_unknown=label == UNKNOWN)
        if (label := state.labels.get(number)) and not verdict.error
        else verdict
        for verdict, number in zip(found, files, strict=True)
    ]

"""What the user takes away: the table, the report and the model."""

import io
from collections.abc import Iterable, Sequence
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
from openset.workflows.gathering import Gatherer
from openset.workflows.predict import predict, verdicts

NAMES = {"table": "verdicts.csv", "report": "report.html", "model": "model.openset"}


def at_rate(learned: Learned, state: State) -> Model:
    if not (model := learned.model):
        raise OpensetError("there is no model yet; show it what you know first")
    return replace(model, config=replace(model.config, false_alarm=state.rate))


def final_verdicts(learned: Learned, state: State, paths: Sequence[str]) -> list[Verdict]:
    """Give the verdict on each readable result, at the user's rate and with the user's word."""
    if not state.checked:
        files = [number for number in state.results if number not in learned.errors]
        return _with_answers((Verdict(path=paths[number]) for number in files), files, state)
    files = [number for number in state.checked if number in learned.predictions]
    found = [learned.predictions[number].verdict for number in files]
    novelty, closest = np.array([v.novelty for v in found]), [str(v.closest_class) for v in found]
    answers = at_rate(learned, state).answers(novelty, closest, state.rate)
    fresh = (Verdict(path=paths[n], **answer) for n, answer in zip(files, answers, strict=True))
    return _with_answers(fresh, files, state)


def saved(
    kind: str, learned: Learned, state: State, paths: Sequence[str], executor: Executor, near: Path
) -> bytes:
    """Make the file that the commands would. ``near`` is a folder to work in."""
    model, new = at_rate(learned, state), [paths[number] for number in state.results]
    if kind == "table":
        rows = _with_answers(verdicts(model, new, executor), state.results, state)
        write_csv(buffer := io.BytesIO(), COLUMNS, map(vars, rows))
        return buffer.getvalue()
    if kind == "report":
        gatherer = Gatherer(model, new)
        for _ in gatherer.watching(predict(model, new, executor)):
            pass
        return report_of(model, Path(NAMES["model"]), gatherer.finish(executor), state.rate, None)
    with TemporaryDirectory(dir=near) as folder:
        save_model(model, path := Path(folder, NAMES[kind]))
        return path.read_bytes()


def _with_answers(found: Iterable[Verdict], files: Iterable[int], state: State) -> list[Verdict]:
    return [
        replace(verdict, label=label, is_unknown=label == UNKNOWN)
        if (label := state.labels.get(number)) and not verdict.error
        else verdict
        for verdict, number in zip(found, files, strict=True)
    ]

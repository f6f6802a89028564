"""What the user takes away: a batch's table and report, and the model."""

import io
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from openset.base.errors import OpensetError
from openset.base.table_files import write_csv
from openset.model.file import save_model
from openset.model.model import Model
from openset.model.verdict import COLUMNS, UNKNOWN, Verdict
from openset.web.app.naming import words_for
from openset.web.app.session import Session
from openset.web.app.state import EXAMPLES, State
from openset.web.report.page import report_of
from openset.workflows.batch import Judging
from openset.workflows.gathering import Gathered
from openset.workflows.inspection import Inspection

FileKind = Literal["table", "report", "model"]

_MODEL_NAME = "model.openset"
# After those of ``predict`` comes the verdict in the screen's words, with a fault's name.
_COLUMNS = COLUMNS | {"verdict": str}


def saved(session: Session, kind: FileKind, number: int) -> bytes:
    """Make the file that the commands would, for a batch or for the examples."""
    with session.lock:
        session.check_is_up_to_date()
        if session.is_moving_files:
            raise OpensetError("files are being moved; save once that is done")
        state = session.state
        learned = session.learned
        photos = state.from_folders if number == EXAMPLES else session.batch(number).photos
    model = learned.at_rate(state.rate)
    if kind == "model":
        with TemporaryDirectory(dir=session.project.folder) as folder:
            file = Path(folder, _MODEL_NAME)
            save_model(model, file)
            return file.read_bytes()

    paths = {photo: _path_of(session, photo) for photo in photos if photo not in state.left_out}
    sources = [path for path in paths.values() if path]
    if not sources:
        raise OpensetError("none of these files is there any more; put them back first")
    judging = Judging(model, model.false_alarm())
    executor = nullcontext(session.executor)
    if kind == "report":
        return Inspection(judging, draw_report=_draw_report).run(sources, executor).page

    found: list[Verdict] = []
    Inspection(judging, receive=found.extend).run(sources, executor)
    by_path = dict(zip(sources, found, strict=True))
    labels = learned.verdicts(state, number)
    words = words_for(state, labels.values())
    rows = []
    for photo, path in paths.items():
        old_path = session.root.path_of(session.photos.name_of(photo))
        verdict = by_path[path] if path else Verdict(path=old_path, error="no longer there")
        if photo in labels:
            verdict = _as_on_screen(verdict, labels[photo], state)
        rows.append(vars(verdict) | {"verdict": words[labels[photo]] if photo in labels else None})
    table = io.BytesIO()
    write_csv(table, _COLUMNS, rows)
    return table.getvalue()


def _path_of(session: Session, photo: str) -> str | None:
    """Give the user's own file of a photo, by its first name if it still has that."""
    files = session.photos.files_of(photo)
    files.sort(key=lambda file: file != session.photos.name_of(photo))
    return next(filter(session.root.holds, map(session.root.path_of, files)), None)


def _as_on_screen(verdict: Verdict, label: str, state: State) -> Verdict:
    is_unknown = label in state.faults
    return replace(verdict, label=UNKNOWN if is_unknown else label, is_unknown=is_unknown)


def _draw_report(model: Model, gathered: Gathered, false_alarm: float) -> bytes:
    return report_of(model, Path(_MODEL_NAME), gathered, false_alarm, None)

"""The files that the user can save from the app: a batch's table or report, and the model."""

import io
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from openset.base.errors import OpensetError
from openset.base.table_files import write_csv
from openset.model.file.writing import save_model
from openset.model.model import Model
from openset.model.verdict import COLUMNS, UNKNOWN, Verdict
from openset.web.app.naming import display_names
from openset.web.app.session import Session
from openset.web.app.state import EXAMPLES, State
from openset.web.report.page import report_of
from openset.workflows.batch import Judging
from openset.workflows.gathering import Gathered
from openset.workflows.inspection import Inspection

FileKind = Literal["table", "report", "model"]

_MODEL_NAME = "model.openset"
# The table has the columns of ``predict``, and then the verdict as the screen words it.
_COLUMNS = COLUMNS | {"verdict": str}


def make_download(session: Session, kind: FileKind, number: int) -> bytes:
    """Make a file for the user to save, in the same way as the commands make it.

    Parameters
    ----------
    session : Session
        The open project.
    kind : {"table", "report", "model"}
        A CSV table of the verdicts on screen, an HTML report of the model's own verdicts, or the
        model's file.
    number : int
        The number of the batch that a table or a report is about, or ``EXAMPLES`` for the examples.

    Returns
    -------
    bytes
        The file's content.

    Raises
    ------
    OpensetError
        If the model is not up to date, files are being moved, or the batch or its files are gone.
    """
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

    verdicts: list[Verdict] = []
    Inspection(judging, receive=verdicts.extend).run(sources, executor)
    by_path = dict(zip(sources, verdicts, strict=True))
    return _make_table(session, state, paths, by_path, learned.verdicts(state, number))


def _make_table(
    session: Session,
    state: State,
    paths: dict[str, str | None],
    by_path: dict[str, Verdict],
    labels: dict[str, str],
) -> bytes:
    """Write a CSV row for each photo in ``paths``, where a missing file's path is None.

    ``by_path`` holds the model's verdicts, and ``labels`` the labels on screen, which prevail.
    """
    words = display_names(state, labels.values())
    rows = []
    for photo, path in paths.items():
        old_path = session.root.path_of(session.photos.name_of(photo))
        verdict = by_path[path] if path else Verdict(path=old_path, error="no longer there")
        shown = None
        if photo in labels:
            verdict = _as_on_screen(verdict, labels[photo], state)
            shown = words[labels[photo]]
        rows.append(vars(verdict) | {"verdict": shown})
    table = io.BytesIO()
    write_csv(table, _COLUMNS, rows)
    return table.getvalue()


def _path_of(session: Session, photo: str) -> str | None:
    """Find the user's own file of a photo, preferring the name that it was registered under."""
    files = session.photos.files_of(photo)
    files.sort(key=lambda file: file != session.photos.name_of(photo))
    paths = (session.root.path_of(file) for file in files)
    return next((path for path in paths if session.root.holds(path)), None)


def _as_on_screen(verdict: Verdict, label: str, state: State) -> Verdict:
    """Replace the model's label in a verdict by the one on screen, which may be the user's."""
    is_unknown = label in state.faults
    return replace(verdict, label=UNKNOWN if is_unknown else label, is_unknown=is_unknown)


def _draw_report(model: Model, gathered: Gathered, false_alarm: float) -> bytes:
    return report_of(model, Path(_MODEL_NAME), gathered, false_alarm, None)

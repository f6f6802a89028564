"""The verdicts of a long run, kept on disk as they come, so that a stopped run can go on."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from openset.base.atomic import beside, clear_partials
from openset.base.errors import OpensetError, cause_of, warn
from openset.model.model import Prediction
from openset.model.verdict import Verdict
from openset.workflows.batch import Judging

_SECONDS_BETWEEN_COMMITS = 0.5  # a kill loses the verdicts since the last commit
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS run (identity TEXT);
CREATE TABLE IF NOT EXISTS verdicts (path TEXT PRIMARY KEY, verdict TEXT) WITHOUT ROWID;
"""


class Journal:
    """It keeps each verdict as it comes. An unreadable input is left out, to get another try."""

    def __init__(self, database: sqlite3.Connection, paths: Sequence[str]) -> None:
        self._database = database
        self._paths = paths
        self._resumed = _has_rows(database)

    def waiting(self) -> Sequence[str]:
        """List the paths that have no verdict yet."""
        return [path for path in self._paths if not self._kept(path)]

    def merged(self, fresh: Iterable[Prediction]) -> Iterator[Prediction]:
        """Give one prediction for each path: the journal's if it has one, or else a fresh one.

        ``fresh`` holds the predictions for the ``waiting`` paths, in their order.
        """
        fresh = iter(fresh)
        committed = time.monotonic()
        for path in self._paths:
            if kept := self._kept(path):
                yield Prediction(Verdict(**json.loads(kept)))
                continue
            prediction = next(fresh)
            if not prediction.verdict.error:
                row = ascii(path), json.dumps(vars(prediction.verdict))
                self._database.execute("INSERT INTO verdicts VALUES (?, ?)", row)
            if time.monotonic() - committed >= _SECONDS_BETWEEN_COMMITS:
                self._database.commit()
                committed = time.monotonic()
            yield prediction
        next(fresh, None)  # lets it close its progress bar

    def _kept(self, path: str) -> str | None:
        """Give the verdict that a stopped run left for this path, as JSON."""
        if not self._resumed:
            return None
        query = "SELECT verdict FROM verdicts WHERE path = ?"
        row = self._database.execute(query, [ascii(path)]).fetchone()
        return row[0] if row else None


@contextmanager
def journal_for(
    output: Path, judging: Judging, paths: Sequence[str], *, resume: bool
) -> Iterator[Journal]:
    """Keep a journal beside ``output`` until all went well. It keeps other runs from that file."""
    path = beside(output, "journal")
    worth_keeping = True
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(_SCHEMA)
            _begin(database, output, _identity(judging), resume=resume)
            clear_partials(output)
            try:
                yield Journal(database, paths)
            except BaseException:
                with suppress(sqlite3.Error):
                    database.commit()
                    worth_keeping = _has_rows(database)
                raise
            worth_keeping = False
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise OpensetError(f"another run is writing {output}; let it finish first") from error
        raise OpensetError(
            f"cannot keep the progress in {path}: {cause_of(error)}; free some space and "
            "--resume, or delete that file"
        ) from error
    finally:
        if not worth_keeping:
            path.unlink(missing_ok=True)


def _begin(database: sqlite3.Connection, output: Path, identity: str, *, resume: bool) -> None:
    if _has_rows(database) and resume:
        if database.execute("SELECT identity FROM run").fetchall() == [(identity,)]:
            return
        raise OpensetError(
            f"the stopped run on {output} had another model or rate, or other flags; "
            "use those again, or leave --resume out to start afresh"
        )
    if _has_rows(database):
        warn(f"starting afresh, though --resume would have gone on with the run on {output}")
    database.execute("DELETE FROM verdicts")
    database.execute("DELETE FROM run")
    database.execute("INSERT INTO run VALUES (?)", [identity])


def _has_rows(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM verdicts").fetchone())


def _identity(judging: Judging) -> str:
    """Digest the model and the options, so that a run goes on only with the same ones.

    Any change to a model changes its calibration scores, its config or its names.
    """
    model, *choices = vars(judging).values()
    digest = hashlib.sha256(model.calibration.scores.tobytes())
    digest.update(ascii([choices, model.config, model.classes, model.examples.ids]).encode())
    return digest.hexdigest()

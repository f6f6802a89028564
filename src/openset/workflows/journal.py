"""Keeping the verdicts of a long run on disk as they come, so that a stopped run can be resumed."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from openset.base.atomic import clear_partials, hidden_companion
from openset.base.errors import OpensetError, cause_of, warn
from openset.model.prediction import Prediction
from openset.model.verdict import Verdict
from openset.workflows.batch import Judging

# A run that is killed loses the verdicts since its last commit.
_SECONDS_BETWEEN_COMMITS = 0.5
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS run (identity TEXT);
CREATE TABLE IF NOT EXISTS verdicts (path TEXT PRIMARY KEY, verdict TEXT) WITHOUT ROWID;
"""


class Journal:
    """The stored verdicts of one run. Use ``journal_for`` to open one.

    An unreadable input is not stored, so that a resumed run tries it again.

    Parameters
    ----------
    database : sqlite3.Connection
        The open journal file, with any verdicts that a stopped run left in it.
    paths : sequence of str
        All the inputs of the run, in order.
    """

    def __init__(self, database: sqlite3.Connection, paths: Sequence[str]) -> None:
        self._database = database
        self._paths = paths
        self._resumed = _has_rows(database)

    def waiting(self) -> Sequence[str]:
        """List the inputs that still have to be scored.

        Returns
        -------
        sequence of str
            The paths that have no stored verdict, in order.
        """
        return [path for path in self._paths if not self._stored_verdict(path)]

    def merged(self, fresh: Iterable[Prediction]) -> Iterator[Prediction]:
        """Merge the stored verdicts with fresh predictions, and store the fresh ones as they pass.

        Parameters
        ----------
        fresh : iterable of Prediction
            The predictions for the ``waiting`` paths, in their order.

        Yields
        ------
        Prediction
            One for each input of the run. One from the journal holds only its verdict.
        """
        fresh = iter(fresh)
        last_commit = time.monotonic()
        for path in self._paths:
            if stored := self._stored_verdict(path):
                yield Prediction(Verdict(**json.loads(stored)))
                continue
            prediction = next(fresh)
            if not prediction.verdict.error:
                # SQLite refuses a file name's undecodable bytes, so ``ascii`` escapes them.
                row = ascii(path), json.dumps(vars(prediction.verdict))
                self._database.execute("INSERT INTO verdicts VALUES (?, ?)", row)
            if time.monotonic() - last_commit >= _SECONDS_BETWEEN_COMMITS:
                self._database.commit()
                last_commit = time.monotonic()
            yield prediction
        next(fresh, None)  # running the stream to its end closes its progress bar

    def _stored_verdict(self, path: str) -> str | None:
        """Look up the verdict that a stopped run left for this path, as JSON."""
        if not self._resumed:
            return None
        query = "SELECT verdict FROM verdicts WHERE path = ?"
        row = self._database.execute(query, [ascii(path)]).fetchone()
        return row[0] if row else None


@contextmanager
def journal_for(
    output: Path, judging: Judging, paths: Sequence[str], *, resume: bool
) -> Iterator[Journal]:
    """Open the journal for a table of verdicts, and delete it once the run has succeeded.

    The journal is a hidden file beside the table. It is locked, which keeps any other run from
    writing the same table.

    Parameters
    ----------
    output : Path
        The table that the run writes.
    judging : Judging
        The model and the choices. A run can be resumed only with the same ones.
    paths : sequence of str
        All the inputs of the run, in order.
    resume : bool
        Whether to keep the verdicts of a stopped run. Otherwise they are dropped with a warning.

    Yields
    ------
    Journal
        The open journal. If the run fails, the file stays as long as it holds any verdict.

    Raises
    ------
    OpensetError
        If another run is writing the table, the stopped run had another model or other choices, or
        the journal cannot be written.
    """
    path = hidden_companion(output, "journal")
    # Until this run has started, the file may hold another run's verdicts, and so must stay.
    worth_keeping = True
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(_SCHEMA)
            _start_or_resume(database, output, _digest_of_run(judging), resume=resume)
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


def _start_or_resume(
    database: sqlite3.Connection, output: Path, identity: str, *, resume: bool
) -> None:
    """Check that a stopped run can be resumed, or else empty the journal for a new run."""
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


def _digest_of_run(judging: Judging) -> str:
    """Digest the model and the options, so that a run goes on only with the same ones.

    Any change to a model changes its calibration scores, its config or its names.
    """
    model, *choices = vars(judging).values()
    digest = hashlib.sha256(model.calibration.scores.tobytes())
    digest.update(ascii([choices, model.config, model.classes, model.examples.ids]).encode())
    return digest.hexdigest()

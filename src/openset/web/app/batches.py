"""The life of a batch: checking a folder, following it, and finishing or sorting it.

Undo and Redo are here too, because they may have to move files.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import partial

from openset.base import progress
from openset.base.errors import OpensetError, counted, warn
from openset.web.app import filing, intake
from openset.web.app.actions import Check, Finish, Sorting
from openset.web.app.contents import Stamp
from openset.web.app.news import News
from openset.web.app.session import Session
from openset.web.app.state import EXAMPLES
from openset.web.app.worker import Job


def check(session: Session, folder: str, *, follows: bool) -> None:
    """Start a job that makes a batch of the photos in a folder that are new to the project.

    Parameters
    ----------
    session : Session
        The open project.
    folder : str
        The folder's path from the root. Files at any depth in it are checked.
    follows : bool
        Whether photos that arrive later join the batch. The folder may then be empty.

    Raises
    ------
    OpensetError
        If there is no such folder. The job fails, and the page shows why, if the project has no
        examples, or if a folder that is not followed has no new photos.
    """

    def job() -> None:
        if not session.state.is_started:
            raise OpensetError("this project has no examples yet; add a folder of them first")
        files = intake.files_to_check(session.root, folder, session.selector)
        photos = _new_photos(session, files)
        if not (photos or follows):
            cause = f"“{session.root.title_of(folder)}” has no {session.noun}s"
            if files:
                cause += " except those that are examples or in a batch already"
            raise OpensetError(f"{cause}; choose another folder, or follow this one")
        number = max(session.state.batches, default=EXAMPLES) + 1
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        action = Check(batch=number, folder=folder, started=started, photos=photos, follows=follows)
        session.do(action, session.take_notes(), batch=number)

    folder = session.root.name_of(session.root.folder(folder))
    session.start_job(job)


def follow(session: Session, number: int, *, follows: bool) -> None:
    """Start or stop watching a batch's folder for new photos. This makes no step to undo.

    Parameters
    ----------
    session : Session
        The open project.
    number : int
        The batch's number.
    follows : bool
        Whether the folder is watched from now on.

    Raises
    ------
    OpensetError
        If there is no such batch.
    """
    with session.lock:
        session.batch(number)  # refuses a batch that is gone
        step = _check_of(session, number)
        if step:
            session.amend(step, step.model_copy(update={"follows": follows}))


class Follower:
    """Notices the files that arrive in the folders that open batches follow."""

    def __init__(self) -> None:
        # Both hold stamps by batch number and file: as at the last look, and as when taken in.
        self._seen: dict[tuple[int, str], Stamp | None] = {}
        self._taken: dict[tuple[int, str], Stamp | None] = {}

    def find_job(self, session: Session) -> Job | None:
        """Look at the followed folders, and make a job that adds new files to their batches.

        A file is taken only once it is the same at two looks in a row, so that one that is still
        being written has to wait.

        Parameters
        ----------
        session : Session
            The open project.

        Returns
        -------
        Job or None
            The job, or None if no file has arrived.
        """
        stamps = _stamps_of_followed_files(session)
        unchanged = {key: stamp for key, stamp in stamps.items() if self._seen.get(key) == stamp}
        self._seen = stamps
        self._taken = {key: stamp for key, stamp in self._taken.items() if key in stamps}
        # A file that cannot be opened is tried again, since the camera's program may still hold it.
        arrived = {
            (number, file): stamp
            for (number, file), stamp in unchanged.items()
            if self._taken.get((number, file)) != stamp and session.photos.index.photo_at(file)
        }
        if not arrived:
            return None

        def job() -> None:
            for number in sorted({number for number, _ in arrived}):
                files = [file for batch_number, file in arrived if batch_number == number]
                _add_arrivals(session, number, files)
            self._taken |= arrived

        return session.make_job(job)


def _stamps_of_followed_files(session: Session) -> dict[tuple[int, str], Stamp | None]:
    """Give the stamp of each file in a followed folder, by its batch's number and its name."""
    stamps = {}
    for batch in session.state.batches.values():
        if batch.follows and batch.is_open:
            with suppress(OpensetError, OSError):  # the folder may come back
                for file in intake.files_to_check(session.root, batch.folder, session.selector):
                    stamps[batch.number, file] = session.photos.index.stamp_of(file)
    return stamps


def finish(session: Session, number: int) -> None:
    """Freeze a batch's verdicts as they are on screen, and leave its files where they are.

    Parameters
    ----------
    session : Session
        The open project.
    number : int
        The batch's number.

    Raises
    ------
    OpensetError
        If the model is not up to date, or there is no such batch.
    """
    with session.lock:
        session.check_is_up_to_date()
        session.batch(number)  # refuses a batch that is gone
        verdicts = session.learned.verdicts(session.state, number)
        session.do(Finish(batches=[number], verdicts=verdicts))


def sort(session: Session, number: int, *, move: bool) -> None:
    """Start a job that finishes a batch, and sorts its files by the verdicts that are on screen.

    Parameters
    ----------
    session : Session
        The open project.
    number : int
        The batch's number, or ``EXAMPLES`` to sort the examples that came from folders.
    move : bool
        Whether the files are moved into the new folder. Otherwise they are copied.

    Raises
    ------
    OpensetError
        If the model is not up to date, or the batch is gone or sorted already. The job fails, and
        the page shows why, if none of the files can be found.
    """

    def job() -> None:
        sorting = Sorting(folder=_unused_folder(session), move=move)
        step = Finish(batches=[number], verdicts=verdicts, sorting=sorting)
        files = filing.files_to_sort(session.photos, session.state, step)
        if not files:
            raise OpensetError("none of the files to sort can be found; put them back first")
        with session.lock:
            check_is_unsorted()  # again, since an earlier job may have sorted it meanwhile
            session.is_moving_files = True
            try:
                session.do(step)
            except OpensetError:
                session.is_moving_files = False
                raise
        state = session.state
        photos = state.from_folders if number == EXAMPLES else state.batches[number].photos
        filing.warn_of_unsorted(session.photos, set(photos) - state.left_out, files)
        _carry_out_sort(session, step, files)

    def check_is_unsorted() -> None:
        if number != EXAMPLES and session.batch(number).sorted_into:
            raise OpensetError("this batch is sorted already")

    with session.lock:
        session.check_is_up_to_date()
        check_is_unsorted()
        verdicts = session.learned.verdicts(session.state, number)
        session.start_job(job)


def resume_sorts(session: Session) -> None:
    """Start a job for each sort that is saved but not complete, as after Redo or a crash.

    Parameters
    ----------
    session : Session
        The open project.
    """
    for step in session.project.done:
        if isinstance(step, Finish) and step.sorting and not step.sorting.complete:
            session.is_moving_files = True
            session.start_job(partial(_carry_out_sort, session, step, None), can_cancel=False)


def undo(session: Session) -> None:
    """Take back the last step, if there is one. For a sort, a job first puts the files back.

    Parameters
    ----------
    session : Session
        The open project.

    Raises
    ------
    OpensetError
        If files are being moved.
    """

    def job() -> None:
        try:
            undone = filing.bring_back(session.photos, sorting)
        finally:
            session.is_moving_files = False
        if sorting.move:
            result = f"Put back {counted(undone.done, 'file')}."
        else:
            result = f"Removed {counted(undone.done, 'copied file')}."
        if not (undone.done or undone.left):
            warn(f"found nothing to put back, since “{sorting.folder}” is gone or empty")
        session.undo(step, result, session.take_notes())

    with session.lock:
        _check_is_not_moving(session)
        if not session.project.done:
            return
        step = session.project.done[-1]
        if isinstance(step, Finish) and step.sorting:
            sorting = step.sorting
            session.is_moving_files = True
            session.start_job(job, can_cancel=False)
        else:
            session.undo(step)


def redo(session: Session) -> None:
    """Take the last undone step again, if there is one. A sort goes into an unused folder.

    Parameters
    ----------
    session : Session
        The open project.

    Raises
    ------
    OpensetError
        If files are being moved.
    """
    with session.lock:
        _check_is_not_moving(session)
        if not session.project.undone:
            return
        step = session.project.undone[-1]
        if isinstance(step, Finish) and step.sorting:
            sorting = Sorting(folder=_unused_folder(session), move=step.sorting.move)
            step = step.model_copy(update={"sorting": sorting})
        session.redo(step)
        resume_sorts(session)


def _carry_out_sort(session: Session, step: Finish, files: dict[str, str] | None) -> None:
    """Sort the files of a saved step. If that is cancelled or fails, put them all back.

    ``files`` holds the photo in each file to sort. With None the files are looked for here.
    """
    assert step.sorting
    session.announce(News())  # the news that the files are sorted would come too early
    try:
        if files is None:
            files = filing.files_to_sort(session.photos, session.state, step)
        count = filing.sort(session.photos, session.state, step, files)
    except BaseException:
        # Cancel acts through the reports of progress, and must not stop the files coming back.
        with progress.listening(None):
            left = filing.bring_back(session.photos, step.sorting).left
        session.amend(step, None)
        outcome = "and the files are where they were"
        if left:
            outcome = f"but “{step.sorting.folder}” still holds {counted(left, 'file')}"
        session.announce(News(f"The sort was stopped, {outcome}."))
        raise
    finally:
        session.is_moving_files = False
    complete = step.sorting.model_copy(update={"complete": True})
    with session.lock:
        # Undo takes back the last step, so it is offered only if that is still this sort.
        is_last = bool(session.project.done) and session.project.done[-1] is step
        session.amend(step, step.model_copy(update={"sorting": complete}))
        verb = "Moved" if complete.move else "Copied"
        text = f"{verb} {counted(count, 'file')} into “{complete.folder}”."
        session.announce(News(text, "undo" if is_last else None, session.take_notes()))


def _new_photos(session: Session, files: Collection[str]) -> list[str]:
    """Register and encode the photos in these files that are new to the project, and list them."""
    state = session.state
    new_files = intake.new_files(session.photos, state, files)
    photos = list(dict.fromkeys(intake.register_files(session.photos, new_files).values()))
    rows = session.learner.encode(state, photos).rows
    if not state.model_rows:
        return photos
    # A saved model's samples have made-up ids, so they are matched by digest, where 0 is none.
    model_digests = set(session.learner.saved_model.samples.digests.tolist()) - {0}
    unseen = [
        photo for photo in photos if photo not in rows or rows[photo].digest not in model_digests
    ]
    example_count = len(photos) - len(unseen)
    if example_count:
        warn(f"left out {counted(example_count, 'file')} that the model already has as examples")
    return unseen


def _add_arrivals(session: Session, number: int, files: list[str]) -> None:
    """Add the new photos in these files to a batch, if the batch is still open."""
    photos = _new_photos(session, files)
    if not photos:
        return
    with session.lock:
        step = _check_of(session, number)
        if not (step and session.batch(number).is_open):
            return
        # An unreadable photo under one of these names was a half-written file that is now whole.
        names = set(files)
        half_written = {
            photo for photo in session.learned.unreadable if session.photos.name_of(photo) in names
        }
        earlier = [photo for photo in step.photos if photo not in half_written]
        session.amend(step, step.model_copy(update={"photos": [*earlier, *photos]}))


def _check_of(session: Session, number: int) -> Check | None:
    """Find the action that made a batch, or None if it has been undone."""
    steps = (step for step in session.project.done if isinstance(step, Check))
    return next((step for step in steps if step.batch == number), None)


def _unused_folder(session: Session) -> str:
    """Name a new folder to sort into. No two sorts share a name, even if a folder was renamed."""
    steps = (step for step in session.project.done if isinstance(step, Finish))
    taken = {step.sorting.folder for step in steps if step.sorting}
    return session.root.new_folder("sorted", taken)


def _check_is_not_moving(session: Session) -> None:
    if session.is_moving_files:
        raise OpensetError("files are being moved; wait until that is done")

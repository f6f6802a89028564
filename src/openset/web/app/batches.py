"""The life of a batch: checking a folder, following it, and finishing or sorting it."""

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
    """Make a batch of the photos in a folder that the project has not seen."""

    def job() -> None:
        if not session.state.is_started:
            raise OpensetError("show it what you know first")
        files = intake.files_to_check(session.root, folder, session.selector)
        photos = _new_photos(session, files)
        if not (photos or follows):
            cause = f"“{session.root.title_of(folder)}” has no {session.noun}s"
            if files:
                cause += " but those that are examples, or in a batch already"
            raise OpensetError(f"{cause}; choose another folder, or follow this one")
        number = max(session.state.batches, default=EXAMPLES) + 1
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        action = Check(batch=number, folder=folder, started=started, photos=photos, follows=follows)
        session.do(action, session.take_notes(), batch=number)

    folder = session.root.name_of(session.root.folder(folder))
    session.start_job(job)


def follow(session: Session, number: int, *, follows: bool) -> None:
    with session.lock:
        session.batch(number)
        if step := _check_of(session, number):
            session.amend(step, step.model_copy(update={"follows": follows}))


class Follower:
    """It notices the files that arrive in followed folders."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], Stamp | None] = {}  # at the last look, by batch and file
        self._taken: dict[tuple[int, str], Stamp | None] = {}

    def find_job(self, session: Session) -> Job | None:
        """Give the job that takes in a batch's arrivals, once they have stopped growing."""
        stamps = {}
        for batch in session.state.batches.values():
            if batch.follows and batch.is_open:
                with suppress(OpensetError, OSError):  # the folder may come back
                    for file in intake.files_to_check(session.root, batch.folder, session.selector):
                        stamps[batch.number, file] = session.photos.index.stamp_of(file)
        still = {key: stamp for key, stamp in stamps.items() if self._seen.get(key) == stamp}
        self._seen = stamps
        self._taken = {key: stamp for key, stamp in self._taken.items() if key in stamps}
        # One that cannot be opened is tried again, since the camera's program may still hold it.
        arrived = {
            (number, file): stamp
            for (number, file), stamp in still.items()
            if self._taken.get((number, file)) != stamp and session.photos.index.photo_at(file)
        }
        if not arrived:
            return None

        def job() -> None:
            for number in sorted({number for number, _ in arrived}):
                _add_arrivals(session, number, [file for each, file in arrived if each == number])
            self._taken |= arrived

        return session.job(job)


def finish(session: Session, number: int) -> None:
    """Settle a batch's verdicts, and leave its files where they are."""
    with session.lock:
        session.check_is_up_to_date()
        session.batch(number)
        verdicts = session.learned.verdicts(session.state, number)
        session.do(Finish(batches=[number], verdicts=verdicts))


def sort(session: Session, number: int, *, move: bool) -> None:
    """Finish a batch, and sort its files into a new folder by the verdicts that are on screen."""

    def job() -> None:
        sorting = Sorting(folder=_unused_folder(session), move=move)
        step = Finish(batches=[number], verdicts=verdicts, sorting=sorting)
        if not (files := filing.files_to_sort(session.photos, session.state, step)):
            raise OpensetError("none of these files is there to be sorted; put them back first")
        with session.lock:
            check_is_unsorted()
            session.is_moving_files = True
            try:
                session.do(step)
            except OpensetError:
                session.is_moving_files = False
                raise
        state = session.state
        photos = state.from_folders if number == EXAMPLES else state.batches[number].photos
        filing.warn_of_unsorted(session.photos, set(photos) - state.left_out, files)
        _carry_out(session, step, files)

    def check_is_unsorted() -> None:
        if number != EXAMPLES and session.batch(number).sorted_into:
            raise OpensetError("this batch is sorted already")

    with session.lock:
        session.check_is_up_to_date()
        check_is_unsorted()
        verdicts = session.learned.verdicts(session.state, number)
        session.start_job(job)


def go_on_sorting(session: Session) -> None:
    """Complete each sort that was saved and not carried out, as after Redo or a kill."""
    for step in session.project.done:
        if isinstance(step, Finish) and step.sorting and not step.sorting.complete:
            session.is_moving_files = True
            session.start_job(partial(_carry_out, session, step, None), can_cancel=False)


def undo(session: Session) -> None:
    """Take back the last step. If that is a sort, the files go back first."""

    def job() -> None:
        try:
            count = filing.bring_back(session.photos, sorting)
        finally:
            session.is_moving_files = False
        done = "Put back" if sorting.move else "Removed"
        result = f"{done} {counted(count, 'file' if sorting.move else 'copied file')}."
        if not count:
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
    with session.lock:
        _check_is_not_moving(session)
        if not session.project.undone:
            return
        step = session.project.undone[-1]
        if isinstance(step, Finish) and step.sorting:
            sorting = Sorting(folder=_unused_folder(session), move=step.sorting.move)
            step = step.model_copy(update={"sorting": sorting})
        session.redo(step)
        go_on_sorting(session)


def _carry_out(session: Session, step: Finish, files: dict[str, str] | None) -> None:
    """Sort the files of a step that is saved. If that is cancelled or fails, all go back."""
    assert step.sorting
    session.tell(News())
    try:
        if files is None:
            files = filing.files_to_sort(session.photos, session.state, step)
        count = filing.sort(session.photos, session.state, step, files)
    except BaseException:
        with progress.listening(None):
            filing.bring_back(session.photos, step.sorting)
        session.amend(step, None)
        session.tell(News("The sort was stopped, and the files are where they were."))
        raise
    finally:
        session.is_moving_files = False
    complete = step.sorting.model_copy(update={"complete": True})
    with session.lock:
        is_last = bool(session.project.done) and session.project.done[-1] is step
        session.amend(step, step.model_copy(update={"sorting": complete}))
        done = "Moved" if complete.move else "Copied"
        text = f"{done} {counted(count, 'file')} into “{complete.folder}”."
        session.tell(News(text, "undo" if is_last else None, session.take_notes()))


def _new_photos(session: Session, files: Collection[str]) -> list[str]:
    """Enter and encode the photos of these files that are neither examples nor in a batch."""
    state = session.state
    new = intake.new_files(session.photos, state, files)
    photos = list(dict.fromkeys(intake.registered(session.photos, new).values()))
    rows = session.learner.look_at(state, photos).rows
    if not state.model_rows:
        return photos
    digests = set(session.learner.saved_model.samples.digests.tolist()) - {0}
    unseen = [photo for photo in photos if photo not in rows or rows[photo].digest not in digests]
    if len(unseen) < len(photos):
        warn(f"left out {counted(len(photos) - len(unseen), 'file')} that it has as examples")
    return unseen


def _add_arrivals(session: Session, number: int, files: list[str]) -> None:
    if not (photos := _new_photos(session, files)):
        return
    with session.lock:
        step = _check_of(session, number)
        if not (step and session.batch(number).is_open):
            return
        # A file that was caught half written could not be read, and has now come whole.
        names = set(files)
        halves = {p for p in session.learned.unreadable if session.photos.name_of(p) in names}
        earlier = [photo for photo in step.photos if photo not in halves]
        session.amend(step, step.model_copy(update={"photos": [*earlier, *photos]}))


def _check_of(session: Session, number: int) -> Check | None:
    steps = (each for each in session.project.done if isinstance(each, Check))
    return next((step for step in steps if step.batch == number), None)


def _unused_folder(session: Session) -> str:
    """Name a new folder. No two of a project's sorts share a name, even if one was renamed."""
    steps = (each for each in session.project.done if isinstance(each, Finish))
    return session.root.new_folder("sorted", {s.sorting.folder for s in steps if s.sorting})


def _check_is_not_moving(session: Session) -> None:
    if session.is_moving_files:
        raise OpensetError("files are being moved; wait until that is done")

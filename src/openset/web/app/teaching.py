"""The steps that change what a project knows: folders of examples, a saved model, and answers."""

from collections.abc import Mapping
from dataclasses import replace

from openset.base import progress
from openset.base.errors import OpensetError, listed
from openset.model.verdict import UNKNOWN
from openset.web.app import intake
from openset.web.app.actions import (
    Answer,
    LeaveOut,
    Method,
    OpenModel,
    QuickAction,
    Rename,
    Reopen,
    SetMethod,
    Teach,
)
from openset.web.app.learning import labels_of_rows
from openset.web.app.naming import resolve_label
from openset.web.app.project import Photo
from openset.web.app.session import Session
from openset.web.app.state import EXAMPLES, State
from openset.workflows.update import is_editable

# A message names at most this many files.
_MOST_NAMED = 3


def add_examples(
    session: Session, folder: str, choices: Mapping[str, intake.Choice], method: Method | None
) -> None:
    """Start a job that takes a folder's photos as examples.

    Parameters
    ----------
    session : Session
        The open project.
    folder : str
        The path from the root of a folder of one kind, or of one with a subfolder for each kind.
    choices : mapping of str to {"good", "faulty", "skip"}
        What the user has said of each subfolder. It may be empty if the user was not asked.
    method : {"auto", "patch"} or None
        The method to use from now on, or None to leave it as it is.

    Raises
    ------
    OpensetError
        If there is no such folder.
    """

    def job() -> None:
        state = replace(session.state, method=method or session.state.method)
        found = intake.survey(session.root, folder, state, session.selector)
        action = intake.make_teach_action(session.photos, folder, state, found, choices, method)
        _teach(session, action)

    session.root.folder(folder)  # a folder that does not exist is refused before the job starts
    session.start_job(job)


def add_pile(session: Session, folder: str) -> None:
    """Start a job that begins a project from an unsorted folder.

    The photos are clustered, and become examples of "group 1", "group 2" and so on.

    Parameters
    ----------
    session : Session
        A new project.
    folder : str
        The folder's path from the root.

    Raises
    ------
    OpensetError
        If there is no such folder. The job fails, and the page shows why, if fewer than two of its
        files can be read.
    """

    def job() -> None:
        files = intake.files_to_check(session.root, folder, session.selector)
        photos = list(dict.fromkeys(intake.register_files(session.photos, files).values()))
        if not photos:
            raise OpensetError("this folder has no files that the app can read; choose another")
        groups = session.learner.group(State(encoder_photos=photos), photos)
        # An unreadable photo needs a label too, but the page lists it as unreadable all the same.
        labels = groups | {photo: "group 1" for photo in photos if photo not in groups}
        _teach(session, Teach(folder=folder, labels=labels))

    session.root.folder(folder)  # a folder that does not exist is refused before the job starts
    session.start_job(job)


def open_model(session: Session) -> None:
    """Start a job that begins a project from a saved model.

    Parameters
    ----------
    session : Session
        A new project, whose ``model_file`` has been written.

    Raises
    ------
    OpensetError
        From the job, so that the page shows it: if the file is no model, is a model of a table, or
        keeps too little of its examples to be fitted again.
    """

    def job() -> None:
        with progress.task("Opening the model"):
            try:
                model = session.learner.saved_model
            except OpensetError as error:
                file = str(session.project.model_file)
                raise OpensetError(str(error).replace(file, "that file")) from error
        if model.schema:
            raise OpensetError("that model is for the rows of a table; choose one for pictures")
        if not is_editable(model):
            raise OpensetError(
                "that model keeps too little of its examples to be corrected; start a project "
                "from its pictures"
            )
        labels = labels_of_rows(model)
        for photo, path in zip(labels, model.samples.ids, strict=True):
            session.project.photos[photo] = Photo(name=path.replace("\\", "/"), size=0)
        method: Method = "patch" if model.has_maps else "auto"
        session.do(OpenModel(labels=labels, method=method, rate=model.false_alarm()))

    session.start_job(job)


def act(session: Session, action: QuickAction) -> None:
    """Check an action that the page has sent, and take it.

    Parameters
    ----------
    session : Session
        The open project.
    action : QuickAction
        The action. Its label, if it has one, is replaced by the existing label that it stands for.

    Raises
    ------
    OpensetError
        If the action does not fit the project as it is now, its label cannot be used, or an
        answered photo can no longer be found.
    """
    if isinstance(action, Answer | LeaveOut) and set(action.photos) - session.project.photos.keys():
        raise OpensetError("the page is out of date; reload it")
    if isinstance(action, Answer):
        _keep_copies(session, action.photos)
    with session.lock:
        state = session.state
        if isinstance(action, Answer | Rename):
            renaming = action.old if isinstance(action, Rename) else None
            if renaming is not None and renaming not in state.names:
                raise OpensetError("the page is out of date; reload it")
            label = resolve_label(state, action.label, faulty=action.faulty, renaming=renaming)
            faulty = action.faulty or label == UNKNOWN
            action = action.model_copy(update={"label": label, "faulty": faulty})
        if isinstance(action, SetMethod) and not can_change_method(session):
            raise OpensetError(
                "this project cannot switch between whole photos and small defects; start a new "
                "project from folders of photos"
            )
        if isinstance(action, Reopen) and session.batch(action.batch).sorted_into:
            raise OpensetError("this batch is sorted; undo the sort to go on with it")
        session.do(action)


def can_change_method(session: Session) -> bool:
    """Tell whether a project can switch between looking at whole photos and for small defects.

    Parameters
    ----------
    session : Session
        The open project.

    Returns
    -------
    bool
        False if the samples are not pictures, or if the project started from a saved model. Such a
        model keeps only its examples' features, which suit only the method that made them.
    """
    return session.modality.pixels and not session.state.model_rows


def _teach(session: Session, action: Teach) -> None:
    """Copy and encode an action's photos, and take the action if any of them can be read."""
    session.photos.keep_copies(action.labels)
    after = State.after([*session.project.done, action])
    features = session.learner.encode(after, action.labels)
    if not action.labels.keys() & features.rows.keys():
        raise OpensetError("none of these files can be read; choose another folder")
    session.do(action, session.take_notes(), batch=EXAMPLES)


def _keep_copies(session: Session, photos: list[str]) -> None:
    """Copy answered photos into the project, and refuse the answer if one of them is gone."""
    if session.is_moving_files:
        raise OpensetError("files are being moved; answer once that is done")
    user_photos = [photo for photo in photos if photo not in session.state.model_rows]
    missing = session.photos.keep_copies(user_photos)
    if missing:
        names = listed(map(session.photos.name_of, missing), _MOST_NAMED)
        raise OpensetError(
            f"the file {names} has been deleted or replaced, so it cannot be learned; put it back, "
            "or leave it out"
        )

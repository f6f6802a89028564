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
from openset.web.app.naming import checked_label
from openset.web.app.project import Photo
from openset.web.app.session import Session
from openset.web.app.state import EXAMPLES, State
from openset.workflows.update import is_editable

_MOST_NAMED = 3  # files in one message


def add_examples(
    session: Session, folder: str, choices: Mapping[str, intake.Choice], method: Method | None
) -> None:
    """Learn a folder, with the user's word on each subfolder that could be good or faulty."""

    def job() -> None:
        state = replace(session.state, method=method or session.state.method)
        found = intake.survey(session.root, folder, state, session.selector)
        _teach(session, intake.teaching(session.photos, folder, state, found, choices, method))

    session.root.folder(folder)
    session.start_job(job)


def add_pile(session: Session, folder: str) -> None:
    """Start a project from an unsorted folder, which is parted into groups of like photos."""

    def job() -> None:
        files = intake.files_to_check(session.root, folder, session.selector)
        photos = list(dict.fromkeys(intake.registered(session.photos, files).values()))
        if not photos:
            raise OpensetError("this folder has nothing that it can read; choose another")
        groups = session.learner.grouped(State(first=photos), photos)
        # An unreadable one is listed as such, whatever its label.
        labels = groups | {photo: "group 1" for photo in photos if photo not in groups}
        _teach(session, Teach(folder=folder, labels=labels))

    session.root.folder(folder)
    session.start_job(job)


def open_model(session: Session) -> None:
    """Start a project from the saved model that has been put into its folder."""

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
    """Check a step that the page has sent, and take it."""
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
            label = checked_label(state, action.label, faulty=action.faulty, renaming=renaming)
            faulty = action.faulty or label == UNKNOWN
            action = action.model_copy(update={"label": label, "faulty": faulty})
        if isinstance(action, SetMethod) and not can_change_method(session):
            raise OpensetError("that takes the photos that it first learned from")
        if isinstance(action, Reopen) and session.batch(action.batch).sorted_into:
            raise OpensetError("this batch is sorted; undo the sort to go on with it")
        session.do(action)


def can_change_method(session: Session) -> bool:
    """A saved model keeps only the features of its examples, which suit one way of looking."""
    return session.modality.pixels and not session.state.model_rows


def _teach(session: Session, action: Teach) -> None:
    session.photos.keep(action.labels)
    after = State.after([*session.project.done, action])
    features = session.learner.look_at(after, action.labels)
    if not action.labels.keys() & features.rows.keys():
        raise OpensetError("none of these files can be read; choose another folder")
    session.do(action, session.take_notes(), batch=EXAMPLES)


def _keep_copies(session: Session, photos: list[str]) -> None:
    if session.is_moving_files:
        raise OpensetError("files are being moved; answer once that is done")
    own = [photo for photo in photos if photo not in session.state.model_rows]
    if missing := session.photos.keep(own):
        names = listed(map(session.photos.name_of, missing), _MOST_NAMED)
        raise OpensetError(
            f"the file {names} has been deleted or replaced, so it cannot be learned; put it back, "
            "or leave it out"
        )

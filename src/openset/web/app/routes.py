"""The requests that the app's page may make.

A request about a project names that project, and is refused if another one is open.
"""

import json
import threading
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from pydantic import Field

from openset.base.atomic import make_folder, replacing
from openset.base.settings import Record
from openset.base.streams import usable_cores
from openset.modalities.image.modality import Images
from openset.modalities.registry import FileSelector
from openset.web.app import batches, teaching, views
from openset.web.app.actions import QuickAction
from openset.web.app.choosing import Chooser
from openset.web.app.intake import Choice
from openset.web.app.saving import FileKind, make_download
from openset.web.app.session import Session
from openset.web.app.state import State
from openset.web.app.workspace import Workspace
from openset.web.pages import render
from openset.web.pictures import sample_jpeg

JSON = "application/json"
JPEG = "image/jpeg"
# The pixels along a picture's longer side, for each size that the page may ask for.
_SIDES = {"small": 240, "large": 2048}
# Only this many digits of a batch's number are read, so that no huge number is ever converted.
_MOST_DIGITS = 9


class Reply(NamedTuple):
    """The body of a response.

    Attributes
    ----------
    content : bytes
        What is sent.
    media : str
        Its ``Content-Type``.
    """

    content: bytes
    media: str


# The bodies of the page's POST requests.


class _Folder(Record):
    folder: str


class _Examples(_Folder):
    """A folder to learn from, and whether each subfolder is good, faulty or to be skipped."""

    choices: dict[str, Choice] = Field(default_factory=dict)


class _Start(_Examples):
    """How a project begins: from known kinds, from good parts, or from an unsorted pile."""

    way: Literal["kinds", "parts", "pile"]


class _Check(_Folder):
    follows: bool = False


class _Name(Record):
    name: str


class _Step(Record):
    action: QuickAction = Field(discriminator="do")


class _Photos(Record):
    photos: list[str]


class _Batch(Record):
    batch: int


class _Follow(_Batch):
    follows: bool


class _Sort(_Batch):
    move: bool


class _Save(_Batch):
    kind: FileKind


class Routes:
    """Answers the page's requests, once the server has checked that they are the user's.

    Parameters
    ----------
    workspace : Workspace
        The projects, of which one is open.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._chooser = Chooser(workspace.index)
        self._page = render(__package__, title=workspace.root.path.name)
        # The page asks for many pictures at once, and at most one for each core is decoded.
        self._decoding = threading.Semaphore(usable_cores())

    def get(self, route: list[str]) -> Reply | None:
        """Answer a GET request: for the page, the state of the project, or a picture.

        Parameters
        ----------
        route : list of str
            The parts of the address's path that follow the token.

        Returns
        -------
        Reply or None
            None if there is no such route or picture.

        Raises
        ------
        OpensetError
            If the request names a project that is not the open one.
        """
        workspace = self._workspace
        match route:
            case [""]:
                return Reply(self._page, "text/html; charset=utf-8")
            case ["status"]:
                return self._status()
            case ["overview"]:
                return _json(views.overview(workspace.session, None))
            case ["overview", number] if number.isascii() and number.isdecimal():
                return _json(views.overview(workspace.session, int(number[:_MOST_DIGITS])))
            case ["projects"]:
                return _json([asdict(listed) for listed in workspace.projects()])
            case ["preview", address]:
                path = self._chooser.path_of_preview(address)
                if not path:
                    return None
                with self._decoding:
                    # The modality only draws here, so its own size does not matter.
                    return _jpeg(sample_jpeg(Images(size=1), path, _SIDES["small"]))
            case ["projects", project, "detail", photo]:
                return _json(views.detail(workspace.session_of(project), photo))
            case ["projects", project, size, photo] if size in _SIDES:
                with self._decoding:
                    return _jpeg(views.picture(workspace.session_of(project), photo, _SIDES[size]))
        return None

    def post(self, route: list[str], body: Any) -> Reply | None:
        """Answer a POST request.

        Parameters
        ----------
        route : list of str
            The parts of the address's path that follow the token.
        body : Any
            The request's JSON, parsed.

        Returns
        -------
        Reply or None
            What was asked for, or the new status if the request changes something. None if there is
            no such route.

        Raises
        ------
        OpensetError
            If the request is refused. The page shows the message.
        ValidationError or TypeError
            If the body does not have the form that the route takes.
        """
        workspace = self._workspace
        match route:
            case ["folders"]:
                return _json(self._chooser.listing(_Folder(**body).folder))
            case ["survey"]:
                start = _Start(**body)
                state = State(method="patch" if start.way == "parts" else "auto")
                selector = FileSelector(files_only=True)
                return _json(self._chooser.survey(start.folder, state, selector))
            case ["start"]:
                self._start(_Start(**body))
            case ["projects", project, "open"]:
                workspace.open(project)
            case ["projects", project, "rename"]:
                workspace.rename(project, _Name(**body).name)
            case ["projects", project, "delete"]:
                workspace.delete(project)
            case ["projects", project, name]:
                return self._post_to_project(workspace.session_of(project), name, body)
            case _:
                return None
        return self._status()

    def open_model(self, name: str, content: Iterable[bytes]) -> Reply:
        """Start a project from a model file that the browser sends.

        Parameters
        ----------
        name : str
            The file's name, after which the project is named.
        content : iterable of bytes
            The file, in pieces.

        Returns
        -------
        Reply
            The new project's status. The model is loaded afterwards, by a job.

        Raises
        ------
        OpensetError
            If files are being moved, or the model cannot be received or written.
        """
        session = self._workspace.start(PurePath(name).stem or "model")
        make_folder(session.project.folder)
        with replacing(session.project.model_file, cached=True) as file:
            file.writelines(content)
        teaching.open_model(session)
        return self._status()

    def _post_to_project(self, session: Session, name: str, body: Any) -> Reply | None:
        """Answer the POST request ``projects/ID/name``, which is about the open project."""
        match name:
            case "survey":
                folder = _Folder(**body).folder
                return _json(self._chooser.survey(folder, session.state, session.selector))
            case "marks":
                return _json(views.marks(session, _Photos(**body).photos))
            case "save":
                save = _Save(**body)
                content = make_download(session, save.kind, save.batch)
                return Reply(content, "application/octet-stream")
            case "act":
                teaching.act(session, _Step(action=body).action)
            case "teach":
                examples = _Examples(**body)
                teaching.add_examples(session, examples.folder, examples.choices, None)
            case "check":
                check = _Check(**body)
                batches.check(session, check.folder, follows=check.follows)
            case "follow":
                follow = _Follow(**body)
                batches.follow(session, follow.batch, follows=follow.follows)
            case "finish":
                batches.finish(session, _Batch(**body).batch)
            case "sort":
                sort = _Sort(**body)
                batches.sort(session, sort.batch, move=sort.move)
            case "undo":
                batches.undo(session)
            case "redo":
                batches.redo(session)
            case "cancel":
                session.worker.cancel()
            case "resume":
                session.worker.resume()
            case _:
                return None
        return self._status()

    def _start(self, start: _Start) -> None:
        """Open a new project that is named after a folder, and teach it that folder."""
        root = self._workspace.root
        folder = root.name_of(root.folder(start.folder))
        session = self._workspace.start(root.title_of(folder))
        if start.way == "pile":
            teaching.add_pile(session, start.folder)
        elif start.way == "parts":
            teaching.add_examples(session, start.folder, start.choices, "patch")
        else:
            teaching.add_examples(session, start.folder, start.choices, "auto")

    def _status(self) -> Reply:
        return _json(views.status(self._workspace.session))


def _json(value: object) -> Reply:
    return Reply(json.dumps(value, separators=(",", ":")).encode(), JSON)


def _jpeg(content: bytes) -> Reply | None:
    return Reply(content, JPEG) if content else None

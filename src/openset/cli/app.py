"""``openset app``."""

import os
import sys
import warnings
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

from filelock import FileLock, Timeout
from typer import Argument, Option

from openset.base import progress
from openset.base.errors import OpensetError
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.web.app.learning import Learner
from openset.web.app.places import Root
from openset.web.app.project import Project
from openset.web.app.server import AppServer
from openset.web.app.session import Session

_STATE = ".openset-app"


def app(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="The page sees only what lies in this folder.")
    ] = Path(),
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    state: Annotated[
        Path | None, Option(metavar="DIR", help=f"Where the work is kept; FOLDER/{_STATE}.")
    ] = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    device: options.Device = "auto",
) -> None:
    """Do the whole job in a browser: teach, check, correct, and sort."""
    root, executor = Root(folder), LocalExecutor.on(device, cache=True)
    kept, config = state or root.path / _STATE, Config(backbone=backbone, size=size)
    try:
        kept.mkdir(parents=True, exist_ok=True)
        lock = FileLock(kept / "lock").acquire(timeout=0)
    except Timeout as error:
        raise OpensetError(f"the app is open on {folder} already; use that one") from error
    except OSError as error:
        raise OpensetError(
            f"cannot keep the work in {kept}; give --state another folder"
        ) from error
    with lock, progress.listening(None):
        session = Session(root, Project(kept), Learner(config, executor, root.holds))
        warnings.showwarning = lambda message, *_, **__: session.notes.append(str(message))
        with AppServer(session, executor, port) as server:
            terminal.say(
                f"Open {server.url}", "Your work is saved as you go. Ctrl-C stops the app."
            )
            # Without a screen, Python would start a text browser in this terminal.
            screen = sys.platform in ("darwin", "win32")
            if browser and (
                screen or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}
            ):
                Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            with suppress(KeyboardInterrupt, terminal.Terminated):
                server.serve_forever()
            session.cancel()

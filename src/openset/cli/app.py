"""The command ``openset app``, which starts the browser app on a folder."""

import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

from filelock import FileLock, Timeout
from typer import Argument, Option

from openset.base.errors import OpensetError
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.web.app.places import WORK_FOLDER, Root
from openset.web.app.server import AppServer
from openset.web.app.workspace import Workspace


def app(
    folder: Annotated[
        Path,
        Argument(metavar="FOLDER", help="The folder to work in. The app sees nothing outside it."),
    ] = Path(),
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port to listen on. 0 takes any free port."),
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    state: Annotated[
        Path | None,
        Option(
            metavar="DIR", help=f"Where to save your work. By default it is FOLDER/{WORK_FOLDER}."
        ),
    ] = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    device: options.Device = "auto",
) -> None:
    """Do the whole job in a browser: teach, check, correct and sort."""
    root = Root(folder, state)
    executor = LocalExecutor.on(device, cache=True)
    config = Config(backbone=backbone, size=size)
    try:
        root.work_folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(root.work_folder / "lock").acquire(timeout=0)
    except Timeout as error:
        raise OpensetError(f"the app is open on {folder} already; use that one") from error
    except OSError as error:
        raise OpensetError(
            f"cannot keep the work in {root.work_folder}; give --state another folder"
        ) from error
    with lock:
        workspace = Workspace(root, config, executor)
        with workspace.running(), AppServer(workspace, port) as server:
            terminal.say(
                f"Open {server.url}", "Your work is saved as you go. Ctrl-C stops the app."
            )
            if browser and _has_screen():
                # The call may last as long as the browser, and the server must answer meanwhile.
                Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            with suppress(KeyboardInterrupt, terminal.Terminated):
                server.serve_forever()


def _has_screen() -> bool:
    """Tell whether a browser can open a window. If not, Python would start one in the terminal."""
    if sys.platform in ("darwin", "win32"):
        return True
    return bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"})

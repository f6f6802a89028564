"""Taking apart the paths of samples, which is the only code here that knows about separators.

A path starts with ``DATA`` as the user wrote it. It goes on with the system's separator in a
folder, and with slashes in an archive or a store. So on Windows one path may hold both kinds, and
other code compares the steps below ``DATA`` and never the paths' text.
"""

import os

from openset.samples import remote
from openset.samples.addresses import own_name, without_query

SEPARATORS = os.sep + (os.altsep or "")

_NAMELESS = "samples"  # stands for the name of "/", which has none


def steps_to(path: str, folder: str) -> list[str]:
    """List the folders from ``folder`` to a path that lies in it, and then the path's own name."""
    separators = _separators_in(folder)
    below = without_query(path).removeprefix(without_query(folder).rstrip(separators))
    return [own_name(step, folder) for step in below.replace(separators[0], "/").split("/") if step]


def parent_of(path: str) -> str:
    """Cut the last name off a path. The separator before it stays."""
    return path[: max(map(path.rfind, _separators_in(path))) + 1]


def name_of(path: str) -> str:
    return path.removeprefix(parent_of(path))


def folder_name(folder: str) -> str:
    """Give a folder's own name, however it was written. A drive's name is its letter."""
    if not remote.is_location(folder):
        folder = os.path.abspath(folder)  # noqa: PTH100 - a link keeps its own name
    name = name_of(without_query(folder).rstrip(_separators_in(folder)))
    return own_name(name, folder).removesuffix(":") or _NAMELESS


def with_slash(folder: str, name: str) -> str:
    """Name something in a folder, an archive or a store. Every system understands a slash."""
    return f"{folder.rstrip(_separators_in(folder))}/{name}"


def with_slashes(path: str) -> str:
    """Spell a path so that it compares and sorts alike, whichever separators it was given."""
    return path.replace(_separators_in(path)[0], "/")


def _separators_in(path: str) -> str:
    return "/" if remote.is_location(path) else SEPARATORS

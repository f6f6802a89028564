"""Taking apart the paths of samples.

A path starts with the command's argument ``DATA``, as the user wrote it. It goes on with the
system's separator in a folder, and with slashes in an archive or a remote store. So on Windows one
path may hold both kinds, and other code compares the steps below ``DATA`` and never the paths'
text.
"""

import os

from openset.samples import remote
from openset.samples.addresses import unescape_name, without_query

SEPARATORS = os.sep + (os.altsep or "")

_NAMELESS = "samples"  # stands for the name of "/", which has none


def steps_to(path: str, folder: str) -> list[str]:
    """Split a path into the names that lead to it from a folder.

    Parameters
    ----------
    path : str
        The path of something inside ``folder``.
    folder : str
        The start of the path, spelled as it is there.

    Returns
    -------
    list of str
        The names of the folders in between, and then the name of the thing itself.

    Examples
    --------
    >>> steps_to("s3://bucket/photos/cat/1.jpg", "s3://bucket/photos")
    ['cat', '1.jpg']
    """
    separators = _separators_in(folder)
    below = without_query(path).removeprefix(without_query(folder).rstrip(separators))
    return [
        unescape_name(step, folder) for step in below.replace(separators[0], "/").split("/") if step
    ]


def parent_of(path: str) -> str:
    """Cut the last name off a path.

    Parameters
    ----------
    path : str
        A local path or a remote location.

    Returns
    -------
    str
        The path up to and including its last separator, or "" if it has none.
    """
    return path[: max(map(path.rfind, _separators_in(path))) + 1]


def name_of(path: str) -> str:
    """Take the last name of a path.

    Parameters
    ----------
    path : str
        A local path or a remote location.

    Returns
    -------
    str
        Everything after the last separator.
    """
    return path.removeprefix(parent_of(path))


def folder_name(folder: str) -> str:
    """Find a folder's own name, however its path was written.

    Parameters
    ----------
    folder : str
        A remote location or a local path, which may be as short as '.'.

    Returns
    -------
    str
        The name. A Windows drive is named by its letter, and the root '/' is named 'samples'.
    """
    if not remote.is_location(folder):
        folder = os.path.abspath(folder)  # noqa: PTH100 - a link keeps its own name
    name = name_of(without_query(folder).rstrip(_separators_in(folder)))
    return unescape_name(name, folder).removesuffix(":") or _NAMELESS


def with_slash(folder: str, name: str) -> str:
    """Join a folder and a name with a slash, which every system and store understands.

    Parameters
    ----------
    folder : str
        The path of a folder, an archive or a remote location.
    name : str
        The name or the relative path of something in it.

    Returns
    -------
    str
        The two, with exactly one slash between them.
    """
    return f"{folder.rstrip(_separators_in(folder))}/{name}"


def with_slashes(path: str) -> str:
    """Spell a path so that it compares and sorts alike, whichever separators it was given.

    Parameters
    ----------
    path : str
        A local path or a remote location.

    Returns
    -------
    str
        The path with slashes in place of the system's separator.
    """
    return path.replace(_separators_in(path)[0], "/")


def _separators_in(path: str) -> str:
    return "/" if remote.is_location(path) else SEPARATORS

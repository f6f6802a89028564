"""Quoting the arguments of a command that the user will paste into this system's shell."""

import re
import shlex
import sys

IS_WINDOWS = sys.platform == "win32"

# These characters have no special meaning to cmd.exe or PowerShell, and need no quotes.
_PLAIN_ON_WINDOWS = re.compile(r"[\w.:/\\-]+")
# PowerShell acts on these even between double quotes, where it takes curly quotes for straight
# ones. A dollar before a backslash, as in the share \\station\c$\photos, is only a dollar.
_LIVE_IN_POWERSHELL = re.compile(r"[`\u201c-\u201e]|\$(?!\\)")


def quoted(word: object) -> str:
    """Quote one argument of a command for this system's shell, if it needs quotes.

    Parameters
    ----------
    word : object
        The argument, such as a path. It is written with ``str``.

    Returns
    -------
    str
        Text that the shell reads as that one argument.
    """
    return quoted_for_windows(str(word)) if IS_WINDOWS else shlex.quote(str(word))


def quoted_for_windows(word: str) -> str:
    """Quote one argument so that neither cmd.exe nor PowerShell runs any part of it.

    The two shells share no way to escape a character, so PowerShell's is used. cmd.exe then gets
    a wrong name for an argument that holds a dollar or a backtick.

    Parameters
    ----------
    word : str
        The argument, such as a path.

    Returns
    -------
    str
        The argument as it is if it is plain, or else escaped and in double quotes.
    """
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    word = _LIVE_IN_POWERSHELL.sub(r"`\g<0>", word)
    word = word.replace("\r", "`r").replace("\n", "`n")
    # Windows halves a run of backslashes that stands before a quote, so such runs are doubled.
    word = re.sub(r'\\+(?="|$)', r"\g<0>\g<0>", word)
    return '"' + word.replace('"', '""') + '"'

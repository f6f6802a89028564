"""Writing the words of a command that the user will paste into this system's shell."""

import re
import shlex
import sys

IS_WINDOWS = sys.platform == "win32"

# Neither cmd.exe nor PowerShell makes anything of these characters.
_PLAIN_ON_WINDOWS = re.compile(r"[\w.:/\\-]+")
# PowerShell acts on these even between double quotes, where it takes curly quotes for straight
# ones. A dollar before a backslash, as in the share \\station\c$\photos, is only a dollar.
_LIVE_IN_POWERSHELL = re.compile(r"[`\u201c-\u201e]|\$(?!\\)")


def quoted(word: object) -> str:
    return quoted_for_windows(str(word)) if IS_WINDOWS else shlex.quote(str(word))


def quoted_for_windows(word: str) -> str:
    """Quote a word so that neither cmd.exe nor PowerShell runs any part of it.

    The two share no way to escape a character, so PowerShell's is used. cmd.exe then gets a
    wrong name for a word that holds a dollar or a backtick.
    """
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    word = _LIVE_IN_POWERSHELL.sub(r"`\g<0>", word)
    word = word.replace("\r", "`r").replace("\n", "`n")
    # Backslashes before a quote count half.
    word = re.sub(r'\\+(?="|$)', r"\g<0>\g<0>", word)
    return '"' + word.replace('"', '""') + '"'

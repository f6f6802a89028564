"""Recognising class names such as 'bad', which say that their samples are faulty.

A model that learned those samples as known would never flag such a fault.
"""

import re
from collections.abc import Iterable, Sequence

from openset.base.errors import listed
from openset.base.shell import quoted
from openset.samples.table import NO_LABEL
from openset.samples.tree import FAULTLESS_NAMES

_MOST_NAMED = 12  # the most classes that a suggested --classes spells out

# These patterns match a name's letters alone, so 'Good_parts 2' is read as 'goodparts'.
_ENDING = r"(parts?|images?|pictures?|photos?|samples?)?"
_FAULTLESS = re.compile(
    rf"({'|'.join(FAULTLESS_NAMES)}|okay|pass(ed)?|no[nt]?defect(s|ive)?|defectfree|flawless){_ENDING}"
)
_FAULTY = re.compile(
    r"(anomal(y|ies|ous)|abnormal|bad|defect(s|ive)?|fault[sy]?|fail(ed)?|reject(s|ed)?"
    rf"|ng|nok|ko|not?(ok|good)){_ENDING}"
)


_SOMETHING_ELSE = re.compile(rf"(unknowns?|others?|outliers?|examples?){_ENDING}")


def faulty_among(names: Iterable[str]) -> set[str]:
    """Pick the names that mean "faulty", if another name means "good".

    Parameters
    ----------
    names : iterable of str
        The names of classes or of folders that lie side by side.

    Returns
    -------
    set of str
        Names such as 'bad' and 'NG'. It is empty unless there is also one such as 'good' or 'OK'.

    Examples
    --------
    >>> faulty_among(["OK", "NG", "scratch"])
    {'NG'}
    >>> faulty_among(["bad", "ugly"])
    set()
    """
    letters = {name: _letters(name) for name in set(names)}
    if not any(map(_FAULTLESS.fullmatch, letters.values())):
        return set()
    return {name for name, word in letters.items() if _FAULTY.fullmatch(word)}


def is_generic(name: str) -> bool:
    """Tell whether a name only says "faulty" or "something else".

    Parameters
    ----------
    name : str
        The name of a class or of a folder.

    Returns
    -------
    bool
        True for 'bad' or 'unknown', and False for a kind of fault such as 'scratch'.
    """
    return bool(_FAULTY.fullmatch(_letters(name)) or _SOMETHING_ELSE.fullmatch(_letters(name)))


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())


def faulty_note(count: str, faulty: Iterable[str], classes: Iterable[str]) -> str:
    """Word the warning that faulty samples were left out, with the ways to use them.

    Parameters
    ----------
    count : str
        How many were left out, in words such as "3 faulty images".
    faulty : iterable of str
        The classes that were left out.
    classes : iterable of str
        All the classes, the faulty ones included.

    Returns
    -------
    str
        The warning, in one line.
    """
    return (
        f"left out {count} ({listed(sorted(faulty), 3)}), so that similar ones are called "
        "unknown; give them as --unknown to catch more, or learn them as known with --classes "
        f"{classes_option(sorted(set(classes) - {NO_LABEL}))}"
    )


def classes_option(names: Sequence[str]) -> str:
    """Spell a value for ``--classes`` that can be pasted into this system's shell.

    Parameters
    ----------
    names : sequence of str
        The classes to name.

    Returns
    -------
    str
        The names joined by commas, and quoted if they need it. A long list is cut short.
    """
    text = ",".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        text += ",..."
    return quoted(text)

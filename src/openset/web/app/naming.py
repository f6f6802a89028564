"""The names of kinds and faults: how the user's names are understood, and how labels are shown."""

from collections.abc import Iterable

from openset.base.errors import OpensetError
from openset.model.verdict import UNKNOWN
from openset.samples.faults import faulty_among
from openset.samples.table import name_key
from openset.web.app.state import State

# The longest name of a kind or a fault, in characters.
_MOST_LETTERS = 100


def says_good(name: str) -> bool:
    """Tell whether a name only says that parts are good, as 'good' and 'OK' do.

    Parameters
    ----------
    name : str
        The name of a folder or a label.

    Returns
    -------
    bool
        Whether it is one of the usual words for good parts.
    """
    # ``faulty_among`` picks "bad" only if another of the names means good.
    return bool(faulty_among([name, "bad"]))


def says_faulty(name: str) -> bool:
    """Tell whether a name only says that parts are faulty, as 'bad' and 'rejects' do.

    Parameters
    ----------
    name : str
        The name of a folder or a label. Of a path such as 'washers/NG' only the last part counts.

    Returns
    -------
    bool
        Whether it is one of the usual words for faulty parts.
    """
    return bool(faulty_among([name.rpartition("/")[2], "good"]))


def is_inspecting(state: State) -> bool:
    """Tell whether a project separates good parts from faulty ones, rather than naming kinds.

    Parameters
    ----------
    state : State
        The project's state.

    Returns
    -------
    bool
        True if it looks for small defects, or if all of its kinds have names such as 'good'.
    """
    classes = state.classes
    return state.method == "patch" or (bool(classes) and all(map(says_good, classes)))


def may_be_faulty(state: State, names: Iterable[str] = ()) -> bool:
    """Tell whether a new name could be that of a fault, so that the user has to be asked.

    Parameters
    ----------
    state : State
        The project's state.
    names : iterable of str, default=()
        The names that are about to be added.

    Returns
    -------
    bool
        True if the project looks for small defects or has named faults, or if any of its kinds or
        of the new names says good or faulty.
    """
    has_named_faults = any(name in state.faults for name in state.names)
    has_telling_name = any(
        says_good(name) or says_faulty(name) for name in (*names, *state.classes)
    )
    return state.method == "patch" or has_named_faults or has_telling_name


def display_names(state: State, labels: Iterable[str]) -> dict[str, str]:
    """Word labels as the screen, the saved table and the sorted folders show them.

    Parameters
    ----------
    state : State
        The project's state. A project that inspects parts says "OK" and "Faulty".
    labels : iterable of str
        Kinds, named faults or ``UNKNOWN``. They may repeat.

    Returns
    -------
    dict of str to str
        The words for each label, in the order in which the labels first came.

    Examples
    --------
    >>> state = State(method="patch", labels={"a": "washer"}, faults={"unknown", "dent"})
    >>> display_names(state, ["washer", "dent", "unknown"])
    {'washer': 'OK', 'dent': 'Faulty (dent)', 'unknown': 'Faulty'}
    """
    inspecting = is_inspecting(state)
    has_one_kind = len(state.classes) == 1

    def display_name(label: str) -> str:
        if label == UNKNOWN:
            return "Faulty" if inspecting else UNKNOWN
        if label in state.faults:
            return f"Faulty ({label})"
        if not inspecting:
            return label
        return "OK" if has_one_kind else f"OK ({label})"

    return {label: display_name(label) for label in dict.fromkeys(labels)}


def find_label(state: State, name: str, renaming: str | None = None) -> str | None:
    """Find the existing label that a name stands for, whatever its upper and lower case.

    Parameters
    ----------
    state : State
        The project's state.
    name : str
        A label as it is stored or as it is shown, such as "dent" or "Faulty (dent)".
    renaming : str or None, default=None
        A label that is being renamed, and so is not matched.

    Returns
    -------
    str or None
        The label, or None if the name is new.
    """
    labels = [label for label in (UNKNOWN, *state.names) if label != renaming]
    by_display_name = {
        shown.casefold(): label for label, shown in display_names(state, labels).items()
    }
    by_name = {label.casefold(): label for label in labels}
    return (by_display_name | by_name).get(name_key(name).strip().casefold())


def resolve_label(state: State, name: str, *, faulty: bool, renaming: str | None = None) -> str:
    """Turn a name that the user has given into the label to store.

    Parameters
    ----------
    state : State
        The project's state.
    name : str
        What the user typed, or a folder's name.
    faulty : bool
        Whether the user has said that it names a fault. Otherwise it names a good kind.
    renaming : str or None, default=None
        The label that is being renamed, if any. The name does not clash with that label.

    Returns
    -------
    str
        The existing label that the name stands for, or else the name as a new label.

    Raises
    ------
    OpensetError
        If the name is empty or too long, or is given to a fault but is a kind's, or the reverse.
    """
    name = name_key(name).strip()
    if not name or len(name) > _MOST_LETTERS:
        raise OpensetError(
            f"the name is empty or too long; give one of up to {_MOST_LETTERS} letters"
        )
    label = find_label(state, name, renaming)
    if label is None:
        # A name such as 'bad' only says that a part is faulty, and 'good' that it is not, so they
        # make no new label. But a name with a digit, such as 'defect 2', is a fault's own name.
        if faulty and says_faulty(name) and not any(map(str.isdigit, name)):
            return UNKNOWN
        kinds = [kind for kind in state.classes if kind != renaming]
        if not faulty and says_good(name) and state.method == "patch" and len(kinds) == 1:
            return kinds[0]
        return name
    if label != UNKNOWN and faulty != (label in state.faults):
        taken_for = "a good kind" if faulty else "a fault"
        raise OpensetError(f"“{label}” is the name of {taken_for} already; choose another name")
    return label

"""The names of kinds and faults: how the user's are read, and how they are shown."""

from collections.abc import Iterable

from openset.base.errors import OpensetError
from openset.model.verdict import UNKNOWN
from openset.samples.faults import faulty_among
from openset.samples.table import name_key
from openset.web.app.state import State

_MOST_LETTERS = 100


def says_good(name: str) -> bool:
    """Tell a name such as 'good' or 'OK'."""
    return bool(faulty_among([name, "bad"]))


def says_faulty(name: str) -> bool:
    """Tell a name such as 'bad', 'rejects' or 'washers/NG'."""
    return bool(faulty_among([name.rpartition("/")[2], "good"]))


def is_inspecting(state: State) -> bool:
    """Tell whether the project parts good from faulty, and does not name kinds."""
    classes = state.classes
    return state.method == "patch" or (bool(classes) and all(map(says_good, classes)))


def may_be_faulty(state: State, names: Iterable[str] = ()) -> bool:
    """Tell whether a new name could be a fault's, here and beside these other new ones."""
    has_named_faults = any(name in state.faults for name in state.names)
    telling = any(says_good(name) or says_faulty(name) for name in (*names, *state.classes))
    return state.method == "patch" or has_named_faults or telling


def words_for(state: State, labels: Iterable[str]) -> dict[str, str]:
    """Word each label as the screen, the table and the sorted folders show it."""
    inspecting = is_inspecting(state)
    has_one_kind = len(state.classes) == 1

    def words(label: str) -> str:
        if label == UNKNOWN:
            return "Faulty" if inspecting else UNKNOWN
        if label in state.faults:
            return f"Faulty ({label})"
        if not inspecting:
            return label
        return "OK" if has_one_kind else f"OK ({label})"

    return {label: words(label) for label in dict.fromkeys(labels)}


def label_meant(state: State, name: str, renaming: str | None = None) -> str | None:
    """Find the label that a name stands for, as it is spelled or as it is shown."""
    labels = [label for label in (UNKNOWN, *state.names) if label != renaming]
    by_words = {words.casefold(): label for label, words in words_for(state, labels).items()}
    by_name = {label.casefold(): label for label in labels}
    return (by_words | by_name).get(name_key(name).strip().casefold())


def checked_label(state: State, name: str, *, faulty: bool, renaming: str | None = None) -> str:
    """Give the label for a name that the user has called a fault's or a good kind's."""
    name = name_key(name).strip()
    if not name or len(name) > _MOST_LETTERS:
        raise OpensetError(f"give it a name of up to {_MOST_LETTERS} letters")
    label = label_meant(state, name, renaming)
    if label is None:
        # 'bad' says no more than that the part is faulty, and 'good' no more than that it is not.
        # But 'defect 2' is a name.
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

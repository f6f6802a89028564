"""Class names that say "these are faulty". A model that learned them would never flag a fault."""

import re
from collections.abc import Iterable, Sequence

from openset.base.errors import listed
from openset.samples.tree import NORMAL

_MOST_NAMED = 12  # classes in a suggested --classes

_ENDING = r"(parts?|images?|pictures?|photos?|samples?)?"
_SOUND = re.compile(
    rf"({'|'.join(NORMAL)}|okay|pass(ed)?|no[nt]?defect(s|ive)?|defectfree|flawless){_ENDING}"
)
_FAULTY = re.compile(
    r"(anomal(y|ies|ous)|abnormal|bad|defect(s|ive)?|fault[sy]?|fail(ed)?|reject(s|ed)?"
    rf"|ng|nok|ko|not?(ok|good)){_ENDING}"
)


_OTHERS = re.compile(rf"(unknowns?|others?|outliers?|examples?){_ENDING}")


def faulty_among(names: Iterable[str]) -> set[str]:
    """Pick names such as 'bad' and 'NG', but only beside one such as 'good' or 'OK'."""
    letters = {name: _letters(name) for name in set(names)}
    if not any(map(_SOUND.fullmatch, letters.values())):
        return set()
    return {name for name, word in letters.items() if _FAULTY.fullmatch(word)}


def is_generic(name: str) -> bool:
    """Tell a name that only says "faulty" or "something else" from that of a kind of fault."""
    return bool(_FAULTY.fullmatch(_letters(name)) or _OTHERS.fullmatch(_letters(name)))


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())


def faulty_note(count: str, faulty: Iterable[str], classes: Iterable[str]) -> str:
    """Say that ``count`` samples were left out for these classes, and how to use them."""
    return (
        f"left out {count} ({listed(sorted(faulty), 3)}), so that their like is called unknown; "
        "give them as --unknown to catch more, or learn them as known with --classes "
        f"{as_option(sorted(classes))}"
    )


def as_option(names: Sequence[str]) -> str:
    """Spell the value of --classes for any system's shell, or only its start if it is long."""
    text = ",".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        text += ",..."
    return f'"{text}"' if " " in text else text

"""Class names that are one name spelled two ways, or that may be."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

from openset.base.errors import listed, warn
from openset.samples.table import name_key

T = TypeVar("T")

_ALIKE = 0.8  # difflib's ratio: one slip in five letters


def one_spelling(labels: Sequence[T]) -> list[T]:
    """Compose the accents of each name that comes in several spellings. Others stay as they are."""
    spellings = defaultdict(list)
    for label in set(labels):
        if isinstance(label, str):
            spellings[name_key(label)].append(label)
    merged: dict[object, str] = {
        each: key for key, some in spellings.items() if len(some) > 1 for each in some
    }
    return [cast(T, merged.get(label, label)) for label in labels]


def warn_of_clashes(classes: Iterable[object]) -> None:
    """Name the classes that differ only in capitals, accents, spaces, hyphens or underscores."""
    alike = defaultdict(list)
    for name in sorted(_texts(classes)):
        alike[_folded(name)].append(repr(name))
    if clashes := [" and ".join(names) for names in alike.values() if len(names) > 1]:
        warn(f"{listed(clashes, 3)} count as different classes; if they are one, spell them alike")


def warn_of_near_misses(names: Iterable[object], classes: Iterable[object]) -> None:
    """Point out ``names`` that are none of a model's ``classes``, but look like slips for one."""
    given, known = _texts(names), _texts(classes)
    every = {_folded(name): name for name in sorted(known)}
    # Beside a 'shirt' that is spelled rightly, 'skirt' is no slip.
    absent = [_folded(name) for name in sorted(known - given)]
    misses = [
        f"{name!r} is not the model's class {every[meant]!r}"
        for name in sorted(given - known)
        if (meant := _folded(name) if _folded(name) in every else _slip_for(_folded(name), absent))
    ]
    if misses:
        warn(f"{listed(misses, 3)}; if that class was meant, spell it as the model does")


def _texts(names: Iterable[object]) -> set[str]:
    return {name_key(name) for name in names if isinstance(name, str)}


def _folded(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).casefold()
    return re.sub(r"[\u0300-\u036f\s]|(?<=\D)[-_]", "", letters)


def _slip_for(name: str, classes: list[str]) -> str | None:
    """Find the class that is a letter or a swap away. Names with other numbers are other things."""
    numbers = re.findall(r"\d+", name)
    peers = [each for each in classes if re.findall(r"\d+", each) == numbers]
    swapped = [each for each in peers if len(name) > 2 and sorted(each) == sorted(name)]
    return next(iter(difflib.get_close_matches(name, peers, 1, _ALIKE) or swapped), None)

"""Noticing class names that are, or may be, one name in two spellings."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

from openset.base.errors import listed, warn
from openset.samples.table import name_key

T = TypeVar("T")

_LEAST_SIMILARITY = 0.8  # difflib's ratio: one slip in five letters


def unify_spellings(labels: Sequence[T]) -> list[T]:
    """Merge the class names that differ only in how their accents are encoded.

    Parameters
    ----------
    labels : sequence
        Each sample's class name. Values that are not text are left alone.

    Returns
    -------
    list
        The labels in the same order. A name that came in several encodings now has Unicode's
        composed form, and the others are unchanged.
    """
    spellings = defaultdict(list)
    for label in set(labels):
        if isinstance(label, str):
            spellings[name_key(label)].append(label)
    merged: dict[object, str] = {
        variant: key
        for key, variants in spellings.items()
        if len(variants) > 1
        for variant in variants
    }
    return [cast(T, merged.get(label, label)) for label in labels]


def warn_of_clashes(classes: Iterable[object]) -> None:
    """Warn of classes that differ only in capitals, accents, spaces, hyphens or underscores.

    Parameters
    ----------
    classes : iterable
        The names of the classes. Values that are not text are ignored.
    """
    alike = defaultdict(list)
    for name in sorted(_text_names(classes)):
        alike[_simplify(name)].append(repr(name))
    if clashes := [" and ".join(names) for names in alike.values() if len(names) > 1]:
        warn(f"{listed(clashes, 3)} count as different classes; if they are one, spell them alike")


def warn_of_near_misses(names: Iterable[object], classes: Iterable[object]) -> None:
    """Warn of names that look like misspellings of a model's classes.

    Parameters
    ----------
    names : iterable
        The class names that came with new samples. Values that are not text are ignored.
    classes : iterable
        The names of the model's classes.
    """
    given = _text_names(names)
    known = _text_names(classes)
    by_simple_name = {_simplify(name): name for name in sorted(known)}
    # If 'shirt' is given with its right spelling, a 'skirt' beside it is no typing error.
    absent = [_simplify(name) for name in sorted(known - given)]
    misses = []
    for name in sorted(given - known):
        simple = _simplify(name)
        meant = simple if simple in by_simple_name else _class_meant_by(simple, absent)
        if meant:
            misses.append(f"{name!r} is not the model's class {by_simple_name[meant]!r}")
    if misses:
        warn(f"{listed(misses, 3)}; if that class was meant, spell it as the model does")


def _text_names(names: Iterable[object]) -> set[str]:
    return {name_key(name) for name in names if isinstance(name, str)}


def _simplify(name: str) -> str:
    """Drop capitals, accents, spaces, hyphens and underscores.

    A hyphen or an underscore stays at the start and after a digit, so '1-2' differs from '12'.
    """
    letters = unicodedata.normalize("NFKD", name).casefold()
    return re.sub(r"[\u0300-\u036f\s]|(?<=\D)[-_]", "", letters)


def _class_meant_by(name: str, classes: list[str]) -> str | None:
    """Find the class that ``name`` misses by a typing error, or by letters in the wrong order.

    Names that hold different numbers, such as 'part1' and 'part2', never match.
    """
    numbers = re.findall(r"\d+", name)
    peers = [other for other in classes if re.findall(r"\d+", other) == numbers]
    swapped = [other for other in peers if len(name) > 2 and sorted(other) == sorted(name)]
    return next(iter(difflib.get_close_matches(name, peers, 1, _LEAST_SIMILARITY) or swapped), None)

"""Choosing which columns of a training table are features, and which of those are categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from openset.base.errors import OpensetError, listed
from openset.samples.tabular.bookkeeping import bookkeeping_in, names_kinds
from openset.samples.tabular.frame import Column
from openset.samples.tabular.lines import text_of
from openset.samples.tabular.roles import Roles, column_named, holds_classes
from openset.samples.tabular.schema import ColumnChoices, Schema, Unused

# A column is one of numbers with some slips if no more than this share of it is text.
_SLIPS = 0.05
_MANY_NUMBERS = 10  # with more different numbers, no column is one of categories such as "4+"
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s*([^\W\d_]{1,4}|°\w?)")
_BEYOND_RECALL = (Unused.LABEL, Unused.DROPPED)


def named_columns(names: Sequence[str], columns: Sequence[Column], flag: str) -> list[Column]:
    """Find the columns that the user named with ``flag``, or refuse a name that is not there."""
    found = []
    for name in names:
        if (column := column_named(name, columns)) is None:
            known = listed((each.name for each in columns if each.name), 12)
            raise OpensetError(f"there is no column {name!r} for {flag}; choose among {known}")
        found.append(column)
    return found


def choose_schema(
    columns: Sequence[Column], roles: Roles, choices: ColumnChoices, *, named: bool
) -> Schema:
    """Decide what each column is for. ``named`` tells whether the table has a header."""
    if twice := [
        name for name, count in Counter(each.name for each in columns).items() if count > 1
    ]:
        raise OpensetError(f"two columns have one name, {twice[0]!r}; rename one of them")
    left_out = _by_role(columns, roles)
    for column in named_columns(choices.drop, columns, "--drop-columns"):
        left_out[column.name] = Unused.DROPPED
    kept = {each.name for each in named_columns(choices.keep, columns, "--keep-columns")}
    if clash := [name for name in kept if left_out.get(name) in _BEYOND_RECALL]:
        raise OpensetError(f"the column {clash[0]!r} is both kept and not; name it only once")

    candidates = [each for each in columns if each.name not in left_out or each.name in kept]
    as_text = {each.name: _holds_categories(each) for each in candidates}
    guessed = {
        each.name: why
        for each in candidates
        if each.name not in kept and (why := _why_unused(each, as_text[each.name]))
    }
    if not named and set(guessed.values()) == {Unused.COUNTER} and len(guessed) == len(candidates):
        guessed = {}  # points on a line are still points
    left_out = {name: why for name, why in (left_out | guessed).items() if name not in kept}
    used = [each for each in columns if each.name not in left_out]
    if not used:
        reasons = listed((f"{name!r} is {why}" for name, why in left_out.items()), 4)
        raise OpensetError(
            f"no column can be learned from ({reasons}); give measurements or categories, "
            "or name some with --keep-columns"
        )
    return Schema(
        width=len(columns),
        names=tuple(each.name for each in columns) if named else (),
        left_out={each.name: left_out[each.name] for each in columns if each.name in left_out},
        categories={each.name: categories_in(each) for each in used if as_text[each.name]},
    )


def _by_role(columns: Sequence[Column], roles: Roles) -> dict[str, Unused]:
    left_out = {each.name: Unused.NAME for each in columns if each.is_index}
    left_out |= {each.name: Unused.NAME for each in roles.row_names}
    for each in roles.like_labels:
        left_out[each.name] = Unused.OTHER_LABEL if holds_classes(each) else Unused.TARGET
    jobs = {Unused.LABEL: roles.label, Unused.GROUP: roles.group, Unused.SPLIT: roles.split}
    return left_out | {column.name: job for job, column in jobs.items() if column}


def _why_unused(column: Column, as_text: bool) -> Unused | None:
    if not column.filled.any():
        return Unused.EMPTY
    why = bookkeeping_in(column, as_text=as_text)
    if as_text and why in (None, Unused.FREE_TEXT):
        _check_no_units(column)
    return why


def _holds_categories(column: Column) -> bool:
    if column.is_categorical:
        return True
    numbers = column.numbers[~np.isnan(column.numbers)]
    texts = int(column.holds_text.sum())
    if names_kinds(column) and (numbers == np.round(numbers)).all():
        return True
    if texts >= len(numbers):
        return texts > 0
    is_slip = texts <= max(1, _SLIPS * len(numbers))
    return not is_slip and len(np.unique(numbers)) <= _MANY_NUMBERS


def _check_no_units(column: Column) -> None:
    """Refuse measurements such as '12.5 kg', which would otherwise pass for text."""
    texts = {column.texts[row] for row in np.flatnonzero(column.holds_text).tolist()}
    with_units = [found for found in map(_WITH_UNIT.fullmatch, sorted(texts)) if found]
    if len(texts) > _MANY_NUMBERS and 2 * len(with_units) > len(texts):
        commonest = Counter(found[1] for found in with_units).most_common(1)[0][1]
        if 2 * commonest > len(with_units):  # unlike the seats 12A, 12B and 12C
            raise OpensetError(
                f"the column {column.name!r} holds numbers with units, such as "
                f"{with_units[0][0]!r}; remove the units, or name it in --drop-columns"
            )


def category_key(text: str) -> str:
    """Make the spellings of one category alike: 'East' and 'east', or '7', '07' and '7.0'."""
    if re.fullmatch(r"\d{1,15}(\.\d+)?", text, re.ASCII):
        return text_of(float(text))
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def categories_in(column: Column, known: Sequence[str] = ()) -> tuple[str, ...]:
    """List the ``known`` categories, and then the column's others with the commonest first."""
    spellings = Counter(column.texts[row] for row in np.flatnonzero(column.filled).tolist())
    known_keys = set(map(category_key, known))
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    for text in sorted(spellings, key=lambda text: (-spellings[text], text)):
        if (key := category_key(text)) not in known_keys:
            counts[key] += spellings[text]
            names.setdefault(key, text)
    return (*known, *(names[key] for key in sorted(counts, key=lambda key: (-counts[key], key))))

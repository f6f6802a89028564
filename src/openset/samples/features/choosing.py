"""Choosing which columns of a training table are features, and which of those are categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from openset.base.errors import OpensetError, listed
from openset.samples.features.roles import Roles, column_named, holds_classes
from openset.samples.other_media import embedding_advice, is_prose
from openset.samples.tabular.bookkeeping import bookkeeping_in, is_named_as_identifier
from openset.samples.tabular.frame import Column
from openset.samples.tabular.lines import text_of
from openset.samples.tabular.schema import ColumnChoices, Schema, Unused

# A column holds numbers with some typing errors if it has at most this many texts for each number.
_MOST_TYPOS = 0.05
# A column that mixes numbers with texts such as "4+" holds categories only if it has at most this
# many different numbers.
_MANY_NUMBERS = 10
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s*([^\W\d_]{1,4}|°\w?)")
_CANNOT_BE_KEPT = (Unused.LABEL, Unused.DROPPED)


def named_columns(names: Sequence[str], columns: Sequence[Column], flag: str) -> list[Column]:
    """Find the columns that the user named in an option.

    Parameters
    ----------
    names : sequence of str
        The names as the user wrote them.
    columns : sequence of Column
        All the table's columns.
    flag : str
        The option, such as "--drop-columns", for the message.

    Returns
    -------
    list of Column
        One column for each name, in the same order.

    Raises
    ------
    OpensetError
        If a name matches no column, or several.
    """
    found = []
    for name in names:
        if (column := column_named(name, columns)) is None:
            known = listed((column.name for column in columns if column.name), 12)
            raise OpensetError(f"there is no column {name!r} for {flag}; choose among {known}")
        found.append(column)
    return found


def choose_schema(
    columns: Sequence[Column], roles: Roles, choices: ColumnChoices, *, named: bool
) -> Schema:
    """Decide which columns are features, and which of those hold categories.

    Parameters
    ----------
    columns : sequence of Column
        All the columns of the training table.
    roles : Roles
        The columns that describe the rows, which are left out.
    choices : ColumnChoices
        The user's options, which overrule what is guessed.
    named : bool
        Whether the table has a header.

    Returns
    -------
    Schema
        The columns, with the reason for each that is left out.

    Raises
    ------
    OpensetError
        If two columns have one name, an option names a missing column or contradicts another,
        numbers are written with units, or no feature is left.
    """
    name_counts = Counter(column.name for column in columns)
    if twice := [name for name, count in name_counts.items() if count > 1]:
        raise OpensetError(f"two columns have one name, {twice[0]!r}; rename one of them")
    left_out = _by_role(columns, roles)
    for column in named_columns(choices.drop, columns, "--drop-columns"):
        left_out[column.name] = Unused.DROPPED
    kept = {column.name for column in named_columns(choices.keep, columns, "--keep-columns")}
    if clash := [name for name in kept if left_out.get(name) in _CANNOT_BE_KEPT]:
        raise OpensetError(
            f"the column {clash[0]!r} is in --keep-columns, but is also dropped or holds the "
            "classes; name it only once"
        )

    candidates = [
        column for column in columns if column.name not in left_out or column.name in kept
    ]
    is_categorical = {column.name: _holds_categories(column) for column in candidates}
    guessed_left_out = {}
    for column in candidates:
        if column.name in kept:
            continue
        if why := _guess_why_unused(column, is_categorical[column.name]):
            guessed_left_out[column.name] = why
    all_are_guessed = len(guessed_left_out) == len(candidates)
    if not named and all_are_guessed and set(guessed_left_out.values()) == {Unused.COUNTER}:
        # The evenly spaced rows of a bare array are data, though they look like counters.
        guessed_left_out = {}
    left_out |= guessed_left_out
    left_out = {name: why for name, why in left_out.items() if name not in kept}
    used = [column for column in columns if column.name not in left_out]
    if not used:
        reasons = listed((f"{name!r} is {why}" for name, why in left_out.items()), 4)
        remedy = "give measurements or categories, or name some with --keep-columns"
        free_text = [column for column in columns if left_out[column.name] is Unused.FREE_TEXT]
        if any(map(_holds_sentences, free_text)):
            remedy = embedding_advice("text")
        raise OpensetError(f"no column can be learned from ({reasons}); {remedy}")
    return Schema(
        width=len(columns),
        names=tuple(column.name for column in columns) if named else (),
        left_out={
            column.name: left_out[column.name] for column in columns if column.name in left_out
        },
        categories={
            column.name: categories_in(column) for column in used if is_categorical[column.name]
        },
    )


def _by_role(columns: Sequence[Column], roles: Roles) -> dict[str, Unused]:
    """Give the reason for leaving out each column that describes the rows, by its name."""
    left_out = {column.name: Unused.NAME for column in columns if column.is_index}
    left_out |= {column.name: Unused.NAME for column in roles.row_names}
    for column in roles.like_labels:
        left_out[column.name] = Unused.OTHER_LABEL if holds_classes(column) else Unused.TARGET
    jobs = {Unused.LABEL: roles.label, Unused.GROUP: roles.group, Unused.SPLIT: roles.split}
    return left_out | {column.name: job for job, column in jobs.items() if column}


def _holds_sentences(column: Column) -> bool:
    """Tell whether any of the column's cells reads like a sentence."""
    return column.written is not None and any(map(is_prose, column.written))


def _guess_why_unused(column: Column, is_categorical: bool) -> Unused | None:
    """Guess why a column is no feature, or give None if it is one. Refuse numbers with units."""
    if not column.filled.any():
        return Unused.EMPTY
    why = bookkeeping_in(column, as_text=is_categorical)
    if is_categorical and why in (None, Unused.FREE_TEXT):
        _check_no_units(column)
    return why


def _holds_categories(column: Column) -> bool:
    """Tell a column of categories from one of numbers, which may have a few typing errors."""
    if column.is_categorical:
        return True
    numbers = column.numbers[~np.isnan(column.numbers)]
    texts = int(column.holds_text.sum())
    if is_named_as_identifier(column) and (numbers == np.round(numbers)).all():
        return True
    if texts >= len(numbers):
        return texts > 0
    are_typos = texts <= max(1, _MOST_TYPOS * len(numbers))
    return not are_typos and len(np.unique(numbers)) <= _MANY_NUMBERS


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
    """Normalise a category, so that 'East' and 'east', or '7', '07' and '7.0', are equal.

    Parameters
    ----------
    text : str
        One cell of a column of categories.

    Returns
    -------
    str
        A number in its shortest form, or else the text in lower case with single spaces.
    """
    if re.fullmatch(r"\d{1,15}(\.\d+)?", text, re.ASCII):
        return text_of(float(text))
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def categories_in(column: Column, known: Sequence[str] = ()) -> tuple[str, ...]:
    """List the categories of a column, each in its commonest spelling.

    Parameters
    ----------
    column : Column
        A column of categories. Its missing cells are ignored.
    known : sequence of str, optional
        The categories that already have numbers, which must not change.

    Returns
    -------
    tuple of str
        The ``known`` categories, and then the new ones with the commonest first.
    """
    spellings = Counter(column.texts[row] for row in np.flatnonzero(column.filled).tolist())
    known_keys = set(map(category_key, known))
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    for text in sorted(spellings, key=lambda text: (-spellings[text], text)):
        if (key := category_key(text)) not in known_keys:
            counts[key] += spellings[text]
            names.setdefault(key, text)
    return (*known, *(names[key] for key in sorted(counts, key=lambda key: (-counts[key], key))))

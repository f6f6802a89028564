"""Recognising the columns that only keep the books: counters, times, identifiers and free text.

Every new row has a value there that no training row had, so as features they would make it unknown.
Leaving out a real feature by mistake does less harm than that, and ``fit`` says what it left out. A
column's name alone decides only where it is beyond doubt.
"""

import re
from collections import Counter

import numpy as np

from openset.base.arrays import Floats
from openset.samples.tabular.frame import Column
from openset.samples.tabular.schema import Unused

_LEAST_ROWS = 10  # from which an order or a rhythm is no coincidence
_FEW_KINDS = 10  # up to so many values of an identifier may stand for machines or sites
_STEP_TOLERANCE = 0.25  # of the usual step: a logger's clock is not exact
_STEADY_SHARE = 0.85  # of the steps: a counter may skip, or start again
# Measurements in a narrow range repeat. If so many equal pairs are expected and there is none,
# the numbers are serial numbers.
_EXPECTED_REPEATS = 15
_UNIX_SECONDS = (1e9, 2.2e9)  # the years 2001 to 2039
_COMPACT_DATES = (1990_01_01, 2100_01_01)

_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "serial", "batch", "lot"}
# These may as well end the name of a measurement, such as a refractive index.
_NUMBERING_WORDS = {"index", "idx", "no", "nr", "num", "number", "row", "seq", "key", "counter"}
_TIMESTAMP_WORDS = {"timestamp", "datetime", "date"}
_CALENDAR_WORDS = {"year", "month", "week", "day"}
_CLOCK_WORDS = {"time", "t", "ts", "epoch", "elapsed", "hour", "minute", "created", "updated"}

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    "|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_TIME = re.compile(
    "|".join(
        [
            r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-01-31
            r"\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)(?![\d.])",  # 31.01.2024, but no IP address
            r"\d\d?:\d\d",
            r"\d{4}-(\d\d|w\d\d|q\d)$",  # a month, a week or a quarter
            r"\d{8}t\d",
            rf"([a-z]+day,? |[a-z]{{3}},? )?(\d\d?\W+)?{_MONTH}\W+\d",  # Wed, 31 Jan 2024
        ]
    ),
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def bookkeeping_in(column: Column, *, as_text: bool) -> Unused | None:
    """Tell whether a column only keeps the books, from its name and its values.

    Parameters
    ----------
    column : Column
        The column, with its rows in their original order.
    as_text : bool
        Whether to judge its cells as categories, rather than as numbers.

    Returns
    -------
    Unused or None
        ``TIME``, ``COUNTER``, ``IDENTIFIER`` or ``FREE_TEXT``, or None if it may be a feature.
    """
    if _TIMESTAMP_WORDS.intersection(_words(column.name)[-1:]):
        return Unused.TIME
    if as_text:
        return _reason_in_texts(column)
    numbers = column.numbers[np.isfinite(column.numbers)].astype(float)
    return _reason_in_numbers(column, numbers) if numbers.size else None


def is_named_as_identifier(column: Column) -> bool:
    """Tell whether a column is named as an identifier, whose numbers are no quantities.

    Parameters
    ----------
    column : Column
        The column, of which only the name counts.

    Returns
    -------
    bool
        True for names such as 'machine_id', 'batch' and 'serial number'.
    """
    words = _words(column.name)
    while words and words[-1] in _NUMBERING_WORDS:  # as in 'serial number'
        words.pop()
    return bool(words) and words[-1] in _IDENTIFIER_WORDS


def _reason_in_texts(column: Column) -> Unused | None:
    """Say why a column of categories is no feature, or give None if it may be one."""
    values = [column.texts[row] for row in np.flatnonzero(column.filled).tolist()]
    counts = Counter(values)
    if 2 * sum(count for text, count in counts.items() if _TIME.match(text)) > len(values):
        return Unused.TIME
    # Each value fills one unbroken run of rows, as batches and patients do.
    in_runs = np.count_nonzero(np.array(values[1:]) != np.array(values[:-1])) < len(counts)
    mostly_single = 2 * sum(count == 1 for count in counts.values()) > len(values)
    many = len(counts) > _FEW_KINDS
    if is_named_as_identifier(column) and (in_runs or many or mostly_single):
        return Unused.IDENTIFIER
    if in_runs and _CALENDAR_WORDS.intersection(_words(column.name)):
        return Unused.TIME
    if mostly_single:
        return Unused.FREE_TEXT
    if in_runs and many and all(any(map(str.isdigit, text)) for text in counts):
        return Unused.IDENTIFIER
    return None


def _reason_in_numbers(column: Column, numbers: Floats) -> Unused | None:
    """Say why a column of numbers is no feature, or give None if it may be one."""
    words = set(_words(column.name))
    steps = np.diff(numbers)
    varies = bool(steps.any())
    in_order = bool((steps >= 0).all() or (steps <= 0).all())
    whole = bool((numbers == np.round(numbers)).all())
    if words and words <= _CALENDAR_WORDS and in_order:
        return Unused.TIME
    is_long_run = in_order and len(numbers) >= _LEAST_ROWS
    has_time_word = words & (_CLOCK_WORDS | _CALENDAR_WORDS | _TIMESTAMP_WORDS)
    if has_time_word and varies and (is_long_run or _are_timestamps(numbers)):
        return Unused.TIME
    is_numbering = whole and varies and _NUMBERING_WORDS.intersection(_words(column.name)[-1:])
    if is_numbering and (in_order or _are_distinct(numbers)):
        return Unused.COUNTER
    if len(numbers) < _LEAST_ROWS or not varies:
        return None
    if (whole or in_order) and _are_timestamps(numbers):
        return Unused.TIME
    if _is_steady(steps) or (whole and _are_serial_numbers(numbers, in_order)):
        return Unused.COUNTER
    return None


def _are_timestamps(numbers: Floats) -> bool:
    """Recognise Unix times, in seconds down to nanoseconds, and dates written as 20240131."""
    least = numbers.min()
    most = numbers.max()
    for unit in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] * unit < least and most < _UNIX_SECONDS[1] * unit:
            return True
    if not (_COMPACT_DATES[0] < least and most < _COMPACT_DATES[1]):
        return False
    return bool((numbers % 10_000 <= 12_31).all() and (numbers % 100 <= 31).all())


def _is_steady(steps: Floats) -> bool:
    """Tell whether nearly every row differs from the one before it by about the same step."""
    if max((steps > 0).mean(), (steps < 0).mean()) < _STEADY_SHARE:
        return False
    usual = np.median(steps)
    return bool((np.abs(steps - usual) <= _STEP_TOLERANCE * abs(usual)).mean() >= _STEADY_SHARE)


def _are_serial_numbers(numbers: Floats, in_order: bool) -> bool:
    """Recognise serial numbers, even with gaps between them, or after the rows were shuffled."""
    pairs = len(numbers) * (len(numbers) - 1) / 2
    crowded = pairs / (np.ptp(numbers) + 1) > _EXPECTED_REPEATS
    return bool(in_order or crowded) and _are_distinct(numbers)


def _are_distinct(numbers: Floats) -> bool:
    """Tell whether whole numbers all differ. A range too narrow for that settles it at once."""
    return bool(np.ptp(numbers) + 1 >= len(numbers)) and len(np.unique(numbers)) == len(numbers)


def _words(name: str) -> list[str]:
    """Split 'sample_id', 'Sample ID' and 'sampleId' alike."""
    return [word.lower() for word in _WORD.findall(name)]

"""Recognising the columns that only keep the books: counters, times, identifiers and free text.

Every new row has a value there that no training row had, so as features they would make it
unknown. Leaving out a real feature by mistake does less harm than that, and ``fit`` says what it
left out. Names alone decide only where they are beyond doubt.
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
# the numbers were dealt out.
_EXPECTED_REPEATS = 15
_UNIX_SECONDS = (1e9, 2.2e9)  # the years 2001 to 2039
_COMPACT_DATES = (1990_01_01, 2100_01_01)

_IDENTIFIERS = {"id", "uid", "uuid", "guid", "serial", "batch", "lot"}
# These may as well end the name of a measurement, such as a refractive index.
_NUMBERINGS = {"index", "idx", "no", "nr", "num", "number", "row", "seq", "key", "counter"}
_MOMENTS = {"timestamp", "datetime", "date"}
_CALENDAR = {"year", "month", "week", "day"}
_CLOCKS = {"time", "t", "ts", "epoch", "elapsed", "hour", "minute", "created", "updated"}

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
    """Say why a column should be no feature, if it should not. ``as_text`` is its type."""
    if _MOMENTS.intersection(_words(column.name)[-1:]):
        return Unused.TIME
    if as_text:
        return _in_texts(column)
    numbers = column.numbers[np.isfinite(column.numbers)].astype(float)
    return _in_numbers(column, numbers) if numbers.size else None


def names_kinds(column: Column) -> bool:
    """Tell whether a column of whole numbers is named as an identifier, as 'machine_id' is."""
    words = _words(column.name)
    while words and words[-1] in _NUMBERINGS:  # as in 'serial number'
        words.pop()
    return bool(words) and words[-1] in _IDENTIFIERS


def _in_texts(column: Column) -> Unused | None:
    values = [column.texts[row] for row in np.flatnonzero(column.filled).tolist()]
    counts = Counter(values)
    if 2 * sum(count for text, count in counts.items() if _TIME.match(text)) > len(values):
        return Unused.TIME
    # Batches and patients follow one another, and do not come back.
    in_runs = np.count_nonzero(np.array(values[1:]) != np.array(values[:-1])) < len(counts)
    mostly_single = 2 * sum(count == 1 for count in counts.values()) > len(values)
    many = len(counts) > _FEW_KINDS
    if names_kinds(column) and (in_runs or many or mostly_single):
        return Unused.IDENTIFIER
    if in_runs and _CALENDAR.intersection(_words(column.name)):
        return Unused.TIME
    if mostly_single:
        return Unused.FREE_TEXT
    if in_runs and many and all(any(map(str.isdigit, text)) for text in counts):
        return Unused.IDENTIFIER
    return None


def _in_numbers(column: Column, numbers: Floats) -> Unused | None:
    words = set(_words(column.name))
    steps = np.diff(numbers)
    varies = bool(steps.any())
    in_order = bool((steps >= 0).all() or (steps <= 0).all())
    whole = bool((numbers == np.round(numbers)).all())
    if words and words <= _CALENDAR and in_order:
        return Unused.TIME
    runs_on = in_order and len(numbers) >= _LEAST_ROWS
    if words & (_CLOCKS | _CALENDAR | _MOMENTS) and varies and (runs_on or _are_moments(numbers)):
        return Unused.TIME
    is_numbering = whole and varies and _NUMBERINGS.intersection(_words(column.name)[-1:])
    if is_numbering and (in_order or _are_distinct(numbers)):
        return Unused.COUNTER
    if len(numbers) < _LEAST_ROWS or not varies:
        return None
    if (whole or in_order) and _are_moments(numbers):
        return Unused.TIME
    if _is_steady(steps) or (whole and _were_dealt_out(numbers, in_order)):
        return Unused.COUNTER
    return None


def _are_moments(numbers: Floats) -> bool:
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
    """Tell whether nearly every row lies the same step above the one before it."""
    if max((steps > 0).mean(), (steps < 0).mean()) < _STEADY_SHARE:
        return False
    usual = np.median(steps)
    return bool((np.abs(steps - usual) <= _STEP_TOLERANCE * abs(usual)).mean() >= _STEADY_SHARE)


def _were_dealt_out(numbers: Floats, in_order: bool) -> bool:
    """Recognise serial numbers, even with gaps between them, or after the rows were shuffled."""
    pairs = len(numbers) * (len(numbers) - 1) / 2
    crowded = pairs / (np.ptp(numbers) + 1) > _EXPECTED_REPEATS
    return bool(in_order or crowded) and _are_distinct(numbers)


def _are_distinct(numbers: Floats) -> bool:
    return bool(np.ptp(numbers) + 1 >= len(numbers)) and len(np.unique(numbers)) == len(numbers)


def _words(name: str) -> list[str]:
    """Split 'sample_id', 'Sample ID' and 'sampleId' alike."""
    return [word.lower() for word in _WORD.findall(name)]

"""Reading numbers as people write them, with either decimal mark and with groups of thousands.

A text such as ``1,200`` can be read in two ways. The other cells of its column decide which, or
else those of the whole table. Where nothing decides, the text is reported and not guessed at.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats

POINT = "."
COMMA = ","

_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
# The full-width forms of East Asian keyboards, and the typographer's minus sign.
_PLAIN_CHARACTERS = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))} | {0x2212: ord("-")}
_CURRENCY = re.compile(r"\s*(?:R?\$|[€£¥₹])\s*")
_SPACED_GROUPS = re.compile(r"[-+]?\d{1,3}(?:[\s'\u2019]\d{3})+(?:[.,]\d+)?")
_SPACES = re.compile(r"[\s'\u2019]")


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    """Make the pattern of a number with this decimal mark and this separator of thousands."""
    mark = re.escape(mark)
    grouping = re.escape(grouping)
    # The groups before the last have two digits in India.
    whole = rf"[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}})*{grouping}\d{{3}}|\d+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_WITH_POINT = _pattern(POINT, COMMA)
_WITH_COMMA = _pattern(COMMA, POINT)


class _Values(NamedTuple):
    """A text's value under each decimal mark, or None where it is no number under that mark."""

    with_point: float | None
    with_comma: float | None

    @property
    def is_ambiguous(self) -> bool:
        """Whether the text is a number under both marks, and the two values differ."""
        return None not in self and self.with_point != self.with_comma


def _values_of(text: str) -> _Values:
    """Read a number, which may have a currency's sign, a percent sign or accounting's brackets."""
    if text.lower() in _TRUTH_VALUES:
        return _Values(_TRUTH_VALUES[text.lower()], _TRUTH_VALUES[text.lower()])
    text = text.translate(_PLAIN_CHARACTERS)
    text = _CURRENCY.sub("", text, count=1)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    if _SPACED_GROUPS.fullmatch(text):
        text = _SPACES.sub("", text)
    with_point = with_comma = None
    if _WITH_POINT.fullmatch(text):
        with_point = float(text.replace(COMMA, "")) / divisor
    if _WITH_COMMA.fullmatch(text):
        with_comma = float(text.replace(POINT, "").replace(COMMA, POINT)) / divisor
    elif text.lower().lstrip("+-") in ("inf", "infinity"):
        with_point = with_comma = float(text)
    return _Values(with_point, with_comma)


def is_number(text: str) -> bool:
    """Tell whether a text is a number, with either decimal mark.

    Parameters
    ----------
    text : str
        One cell. It may have a currency's sign, a percent sign or accounting's brackets.

    Returns
    -------
    bool
        True if it can be read as a number, as 'true', 'false' and 'inf' also can.
    """
    return _values_of(text) != (None, None)


class Numbers(NamedTuple):
    """The numbers that were read from one column of text.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
        Each cell's value, or NaN where it is no number.
    ambiguous : str or None
        A cell whose decimal mark could not be decided, if there is one. Such cells are read with a
        decimal point.
    """

    values: Floats
    ambiguous: str | None = None


class NumberReader:
    """A reader of the numbers in one table of text, which works out its decimal mark.

    Parameters
    ----------
    columns : sequence of sequence of str
        All of the table's columns, which together may show its decimal mark.
    separator : str
        The character between its cells. Semicolons hint at a country of decimal commas. It is ""
        for a format whose numbers had a type, and were written as text with a point.

    Examples
    --------
    >>> prices = ["1,200", "0,5", "none"]
    >>> NumberReader([prices], ";").numbers(prices).values.tolist()
    [1.2, 0.5, nan]
    """

    def __init__(self, columns: Sequence[Sequence[str]], separator: str) -> None:
        self._columns = columns
        self._separator = separator

    def numbers(self, texts: Sequence[str]) -> Numbers:
        """Read one column.

        Parameters
        ----------
        texts : sequence of str
            The column's cells.

        Returns
        -------
        Numbers
            Their values, and an example of any cell that could be read in two ways.
        """
        plain = _plain_numbers(texts)
        if plain is not None and self._point_is_decimal:
            return Numbers(plain)
        values = {text: _values_of(text) for text in set(texts)}
        marks = _marks_shown(values.values())
        chosen = {}
        ambiguous = []
        for text, readings in values.items():
            if readings.is_ambiguous:
                mark = self._mark_for(text, marks)
                if mark is None:
                    ambiguous.append(text)
                chosen[text] = readings.with_comma if mark == COMMA else readings.with_point
            elif readings.with_point is None:
                chosen[text] = readings.with_comma
            else:
                chosen[text] = readings.with_point
        column = np.array([math.nan if chosen[text] is None else chosen[text] for text in texts])
        return Numbers(column, min(ambiguous, default=None))

    def _mark_for(self, text: str, column_marks: set[str]) -> str | None:
        """Decide the decimal mark of a text that can be read in two ways, if anything does.

        ``column_marks`` are the marks that the other cells of its column clearly use.
        """
        if not column_marks and POINT in text and self._point_is_decimal:
            return POINT
        marks = column_marks or self._table_marks
        return next(iter(marks)) if len(marks) == 1 else None

    @cached_property
    def _point_is_decimal(self) -> bool:
        """Whether 1.234 is a little over one, where its own column does not show that."""
        if not self._separator:
            return True
        with_commas = (column for column in self._columns if COMMA in "".join(column))
        if COMMA in _marks_in(with_commas):
            return False
        # Semicolons hint at decimal commas, so then some cell must clearly have a decimal point.
        return self._separator != ";" or any(
            POINT in _marks_in([column]) for column in self._columns
        )

    @cached_property
    def _table_marks(self) -> set[str]:
        return _marks_in(self._columns)


def _plain_numbers(texts: Sequence[str]) -> Floats | None:
    """Read the usual column, in which every cell is a number as Python writes it."""
    if "_" not in "".join(texts):  # Python would read 2024_01 as a number
        with suppress(ValueError):
            return np.fromiter(map(float, texts), np.float64, len(texts))
    return None


def _marks_in(columns: Iterable[Sequence[str]]) -> set[str]:
    return _marks_shown(_values_of(text) for column in columns for text in set(column))


def _marks_shown(values: Iterable[_Values]) -> set[str]:
    """Find the decimal marks of the texts that are numbers under one mark only."""
    marks = set()
    for value in values:
        if value.with_comma is None and value.with_point is not None:
            marks.add(POINT)
        elif value.with_point is None and value.with_comma is not None:
            marks.add(COMMA)
    return marks

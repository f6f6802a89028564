"""One call a line, as caller then callee: edge lists and CSV. Also Ghidra's adjacency CSV."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from openset.base.arrays import Ints
from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import MAX_CALLS, Builder, Graph, fault_on
from openset.samples.tabular.lines import HEADER_WITHIN, SEPARATORS, BadQuoteError, split_lines

_COLUMNS = [
    ("caller", "callee"),
    ("source", "target"),
    ("source", "destination"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("fromnodeid", "tonodeid"),
    ("parent", "child"),
]
_COMMENT = ("#", "%")
_LEADING_COMMENTS = re.compile(r"(?:#.*\n)*")
_EXTRA = re.compile(r"[-+]?[\d.][\d.,eE+-]*|\{.*|")  # a weight, or NetworkX's attributes
_ADDRESS = re.compile(r"(?<![a-z\d])(?:0x)?\d[\da-f]{5,15}$", re.I)  # as in FUN_004010a0

Rows = Iterator[tuple[int, list[str]]]


def read_edge_list(text: str, *, table: bool) -> Graph:
    """Read the calls. A ``table`` has a usual separator; otherwise spaces may part the names."""
    if (pairs := _only_numbers(text)) is not None:
        return Graph.of(pairs)
    builder = Builder()
    if table and (lists := next(filter(None, (_adjacency(text, s) for s in SEPARATORS)), None)):
        for caller, callees in lists.items():
            for callee in callees:
                builder.call(caller, callee)
        return builder.graph()
    rows, header = _layout(text, table=table)
    first, second, width = header or (0, 1, 0)
    for line, cells in rows:
        if len(cells) <= max(first, second) or not (cells[first] and cells[second]):
            raise fault_on(line, "one column", "give a caller and a callee")
        if header and any(cells[width:]):
            raise fault_on(line, "more cells than the header has", "put names in double quotes")
        if not header and len(cells) > 2 and not _only_two(cells):
            raise fault_on(line, "over two names", "save it as CSV with a header caller,callee")
        builder.call(cells[first], cells[second])
    return builder.graph()


def _only_numbers(text: str) -> Ints | None:
    """Read the usual case, two numbers a line, at five times the speed."""
    comments = _LEADING_COMMENTS.match(text)
    body = text[comments.end() if comments else 0 :]
    if body[:1].isdigit() and body.count("\n") <= 2 * MAX_CALLS:
        with suppress(ValueError):
            pairs = np.loadtxt(io.StringIO(body), np.int64, comments=None, ndmin=2)
            return pairs if pairs.shape[1] == 2 else None
    return None


def _adjacency(text: str, separator: str) -> dict[str, list[str]]:
    """Read rows of uneven length, where each function starts one and its callees follow.

    Anything else gives nothing, and an edge list does so at its first repeated caller, or at
    once under the wrong separator.
    """
    lists: dict[str, list[str]] = {}
    with suppress(UnreadableError):  # a quote left open may be right for another separator
        for _, (caller, *callees) in _rows(text, separator):
            parted = not callees and any(each in caller for each in SEPARATORS)
            if parted or caller in lists or len(lists) > MAX_CALLS:
                return {}
            lists[caller] = [*filter(None, callees)]
        uneven = len({*map(len, lists.values())}) > 1
        if uneven and all(callee in lists for callee in chain(*lists.values())):
            return lists
    return {}


def _layout(text: str, *, table: bool) -> tuple[Rows, tuple[int, int, int] | None]:
    """Find the rows of calls, and from a header the places of caller and callee and the width."""
    calls = {}
    for separator in [*SEPARATORS, None] if table else ["\t", None, *SEPARATORS[1:]]:
        rows, start = _rows(text, separator), []
        with suppress(ValueError):  # the wrong separator may leave a quote open
            start = list(islice(rows, HEADER_WITHIN))
        for place, (_, cells) in enumerate(start):
            names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
            for pair in _COLUMNS:
                # Further down, two such words could as well be the names of functions.
                if set(pair) <= set(names) and (table or not place):
                    header = names.index(pair[0]), names.index(pair[1]), len(names)
                    return chain(start[place + 1 :], rows), header
        several = [cells for _, cells in start if len(cells) > 1]
        if separator is None:  # "main, helper" is not parted by its space
            several = [cells for cells in several if not cells[0].endswith(tuple(SEPARATORS))]
        calls[separator] = sum(map(_only_two, several)), len(several)
    rows = _rows(text, max(calls, key=lambda separator: calls[separator]))
    start = list(islice(rows, HEADER_WITHIN))
    numbered = [all(cell.isdecimal() for cell in cells[:2]) for _, cells in start]
    if table and start and start[0][1][1:] and any(map(_ADDRESS.search, start[0][1][:2])):
        return chain(start, rows), None
    if len(start) > 1 and all(numbered[1:]) and not numbered[0]:
        start = start[1:]  # words above numbers are a header
    elif table and start and not numbered[0] and not _recurs(start[0][1], text):
        raise fault_on(start[0][0], "an unknown header", "name the columns caller and callee")
    return chain(start, rows), None


def _only_two(cells: list[str]) -> bool:
    return bool(_EXTRA.fullmatch(" ".join(cells[2:]).strip()))


def _recurs(cells: list[str], text: str) -> bool:
    """Tell a call from a header, whose words stand only once in a file."""
    words = (rf"(?<!\w){re.escape(cell)}(?!\w)" for cell in cells[:2])
    return len(cells) < 2 or any(len(re.findall(word, text)) > 1 for word in words)


def _rows(text: str, separator: str | None) -> Rows:
    lines = ("" if line.lstrip().startswith(_COMMENT) else line for line in io.StringIO(text))
    if separator is None:
        lines = (line.replace("\t", " ").strip() for line in lines)
    try:
        yield from (line for line in split_lines(lines, separator or " ") if any(line.cells))
    except BadQuoteError as error:
        raise fault_on(error.line, "a quote that is not closed") from error

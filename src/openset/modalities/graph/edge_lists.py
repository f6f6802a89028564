"""Reading call graphs from edge lists and CSV files, which have a caller and a callee on each line.

Ghidra's adjacency CSV, where a line holds a function and all its callees, is read here too.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Ints
from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import MAX_CALLS, CallGraphBuilder, Graph, error_on_line
from openset.samples.other_media import embedding_advice, is_prose
from openset.samples.tabular.lines import HEADER_WITHIN, SEPARATORS, BadQuoteError, split_lines

# The names that a header may give to the columns of the caller and of the callee.
_HEADER_NAMES = [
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
# What may follow a call's two names: a weight, NetworkX's attributes, or nothing.
_WEIGHT_OR_ATTRIBUTES = re.compile(r"[-+]?[\d.][\d.,eE+-]*|\{.*|")
_ADDRESS = re.compile(r"(?<![a-z\d])(?:0x)?\d[\da-f]{5,15}$", re.I)  # as in FUN_004010a0

Rows = Iterator[tuple[int, list[str]]]  # each line's number and its cells


class _Header(NamedTuple):
    """The indices of the caller's and the callee's columns, and the number of columns."""

    caller: int
    callee: int
    width: int


class _Layout(NamedTuple):
    """The rows that hold a file's calls, and its header if that names the two columns."""

    rows: Rows
    header: _Header | None


def read_edge_list(text: str, *, table: bool) -> Graph:
    """Read a call graph from lines of text. The separator and any header are worked out.

    Parameters
    ----------
    text : str
        The content of the file. Lines that start with # or % are comments.
    table : bool
        Whether the file is named as CSV or TSV. It then probably has a usual separator, may have
        a title above its header, and may hold adjacency lists. Otherwise tabs or spaces are the
        likeliest separators.

    Returns
    -------
    Graph
        The calls. Below a header, all the other columns are ignored. Without one, a line may only
        add a weight or NetworkX's attributes in braces, which are ignored too.

    Raises
    ------
    UnreadableError
        If a line does not hold one caller and one callee, if the header is not understood, or if
        the graph has no calls or too many.
    """
    pairs = _read_number_pairs(text)
    if pairs is not None:
        return Graph.of(pairs)
    builder = CallGraphBuilder()
    for separator in SEPARATORS if table else ():
        callees_by_caller = _read_adjacency_lists(text, separator)
        if callees_by_caller:
            for caller, callees in callees_by_caller.items():
                for callee in callees:
                    builder.add_call(caller, callee)
            return builder.graph()
    rows, header = _find_layout(text, table=table)
    caller_at = header.caller if header else 0
    callee_at = header.callee if header else 1
    for line, cells in rows:
        if len(cells) <= max(caller_at, callee_at) or not (cells[caller_at] and cells[callee_at]):
            raise _no_call_error(line, cells, "a missing name", "give a caller and a callee")
        if header and any(cells[header.width :]):
            raise error_on_line(
                line, "more cells than the header has", "put names in double quotes"
            )
        if not header and len(cells) > 2 and not _has_no_third_name(cells):
            remedy = "save it as CSV with a header caller,callee"
            raise _no_call_error(line, cells, "more than two names", remedy)
        builder.add_call(cells[caller_at], cells[callee_at])
    return builder.graph()


def _no_call_error(line: int, cells: list[str], cause: str, remedy: str) -> UnreadableError:
    """Make the error for a line that is not one call. It may be a sentence of a text file."""
    if is_prose(" ".join(cells)):
        remedy = f"if it is a call graph, {remedy}; otherwise {embedding_advice('text')}"
    return error_on_line(line, cause, remedy)


def _read_number_pairs(text: str) -> Ints | None:
    """Read the usual case, two numbers a line, five times as fast. Anything else gives None."""
    comments = _LEADING_COMMENTS.match(text)
    body = text[comments.end() if comments else 0 :]
    if body[:1].isdigit() and body.count("\n") <= 2 * MAX_CALLS:
        with suppress(ValueError):
            pairs = np.loadtxt(io.StringIO(body), np.int64, comments=None, ndmin=2)
            return pairs if pairs.shape[1] == 2 else None
    return None


def _read_adjacency_lists(text: str, separator: str) -> dict[str, list[str]]:
    """Read rows of uneven length, in which each function starts one row and its callees follow.

    Any other layout gives an empty dictionary. An edge list is given up at its first repeated
    caller, and a wrong separator at once.
    """
    lists: dict[str, list[str]] = {}
    with suppress(UnreadableError):  # a quote left open may be right for another separator
        for _, (caller, *callees) in _split_rows(text, separator):
            wrong_separator = not callees and any(other in caller for other in SEPARATORS)
            if wrong_separator or caller in lists or len(lists) > MAX_CALLS:
                return {}
            lists[caller] = [callee for callee in callees if callee]
        uneven = len({len(callees) for callees in lists.values()}) > 1
        # In adjacency lists, every callee also starts a row of its own.
        if uneven and all(callee in lists for callee in chain(*lists.values())):
            return lists
    return {}


def _find_layout(text: str, *, table: bool) -> _Layout:
    """Find the separator and any header, from the first few lines.

    A separator under which a header appears is taken at once. Otherwise the one that gives the most
    lines of just two names is taken. A separator of None stands for spaces and tabs.
    """
    separators = [*SEPARATORS, None] if table else ["\t", None, *SEPARATORS[1:]]
    merits = {}
    for separator in separators:
        rows = _split_rows(text, separator)
        start = []
        with suppress(ValueError):  # the wrong separator may leave a quote open
            start = list(islice(rows, HEADER_WITHIN))
        for place, (_, cells) in enumerate(start):
            # Further down an edge list, a header's words could as well be the names of functions.
            header = _header_in(cells) if table or place == 0 else None
            if header:
                return _Layout(chain(start[place + 1 :], rows), header)
        split_rows = [cells for _, cells in start if len(cells) > 1]
        if separator is None:  # "main, helper" is separated by its comma, and not by its space
            split_rows = [cells for cells in split_rows if not cells[0].endswith(tuple(SEPARATORS))]
        # A tie goes to the separator that splits more lines, and then to the likelier one.
        merits[separator] = sum(map(_has_no_third_name, split_rows)), len(split_rows)
    best = max(merits, key=lambda separator: merits[separator])
    return _Layout(_rows_after_guessing_header(text, best, table=table), None)


def _header_in(cells: list[str]) -> _Header | None:
    """Read a row as a header, if it has one of the known pairs of names."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    for caller, callee in _HEADER_NAMES:
        if caller in names and callee in names:
            return _Header(names.index(caller), names.index(callee), len(names))
    return None


def _rows_after_guessing_header(text: str, separator: str | None, *, table: bool) -> Rows:
    """Give the rows that are calls, in a file whose first row is no header that openset knows.

    That row may still be a header with unusual names. It is dropped if it holds words, and the rows
    below it hold numbers. The file is refused in two cases where the row could also be a call. One
    is a word and a number above rows of numbers. The other is a CSV or TSV file in which the first
    row's names never occur again.
    """
    rows = _split_rows(text, separator)
    start = list(islice(rows, HEADER_WITHIN))
    if not start:
        return rows
    first_line, first_cells = start[0]
    names = first_cells[:2]
    # Two numbers are a call, and a name that ends in an address is a function's.
    if all(map(str.isdecimal, names)) or any(map(_ADDRESS.search, names)):
        return chain(start, rows)
    below = start[1:]
    if below and all(cell.isdecimal() for _, cells in below for cell in cells[:2]):
        # "main 1" is a call and "nodes 500" is not, but they have the same form.
        if any(map(str.isdecimal, names)):
            remedy = "if it is a call, name the columns caller and callee; or else put # before it"
            raise error_on_line(first_line, "what may be a call or a header", remedy)
        return chain(below, rows)
    if table and not _names_recur(first_cells, text):
        raise error_on_line(first_line, "an unknown header", "name the columns caller and callee")
    return chain(start, rows)


def _has_no_third_name(cells: list[str]) -> bool:
    """Tell whether whatever follows a row's first two cells is only a weight or attributes."""
    return bool(_WEIGHT_OR_ATTRIBUTES.fullmatch(" ".join(cells[2:]).strip()))


def _names_recur(cells: list[str], text: str) -> bool:
    """Tell a call from a header, whose words stand only once in a file."""
    words = (rf"(?<!\w){re.escape(cell)}(?!\w)" for cell in cells[:2])
    return len(cells) < 2 or any(len(re.findall(word, text)) > 1 for word in words)


def _split_rows(text: str, separator: str | None) -> Rows:
    """Split the lines into cells, without comments and blank lines. None splits at white space."""
    lines = ("" if line.lstrip().startswith(_COMMENT) else line for line in io.StringIO(text))
    if separator is None:
        lines = (line.replace("\t", " ").strip() for line in lines)
    try:
        yield from (line for line in split_lines(lines, separator or " ") if any(line.cells))
    except BadQuoteError as error:
        raise error_on_line(error.line, "a quote that is not closed") from error

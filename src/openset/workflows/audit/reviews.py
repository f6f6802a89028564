"""Reading the findings that a person has accepted, from the audit page's table or an edited one."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, get_args

from openset.base.errors import OpensetError, listed
from openset.samples.tabular.lines import Reading
from openset.samples.tabular.reader import find_in_one_sheet, sheets_in
from openset.workflows.audit.findings import PASSED, Issue


class Accepted(NamedTuple):
    """The cells of one accepted finding that say what to do. Any but the first two may be empty.

    Attributes
    ----------
    path : str
        The file to move.
    issue : str
        Its issue. With "label" the file is refiled, and with any other it is moved aside.
    label : str
        The class that it is filed in now.
    related : str
        For a wrong label, the class to refile it in. For a duplicate or a leak, the copy to keep.
    sha256 : str
        The digest that the file had at the time of the audit.
    keep : str
        The copy that must still be there before this file is moved aside.
    keep_sha256 : str
        The digest that that copy had.
    """

    path: str
    issue: str
    label: str
    related: str
    sha256: str
    keep: str
    keep_sha256: str


def read_review(table: str) -> list[Accepted]:
    """Read the accepted findings from a table.

    Parameters
    ----------
    table : str
        The path of the table, in any format that a list of files may have.

    Returns
    -------
    list of Accepted
        The findings, in the table's order.

    Raises
    ------
    OpensetError
        If the table cannot be read, lacks one of the audit's columns, or has an invalid row.
    """
    with sheets_in(table) as sheets:
        found = find_in_one_sheet(sheets, _rows_below_header)
    if found is None:
        raise OpensetError(
            f"{table} lacks some of the columns {listed(Accepted._fields)}; give the table that "
            "the audit or its page wrote, and delete only rows from it"
        )
    return parse_accepted_rows(found.rows, table)


def parse_accepted_rows(rows: Iterable[Mapping[str, object]], name: str) -> list[Accepted]:
    """Check the rows of an audit's table, before any of them is carried out.

    Parameters
    ----------
    rows : iterable of mapping
        The cells of each row, by the names of their columns.
    name : str
        What to call the table in an error message.

    Returns
    -------
    list of Accepted
        The findings, without the rows whose issue is "none".

    Raises
    ------
    OpensetError
        If a row has no path, or an issue that an audit does not give.
    """
    accepted = []
    for row in rows:
        finding = Accepted(*(str(row.get(column) or "") for column in Accepted._fields))
        if finding.issue == PASSED:
            continue
        if not finding.path or finding.issue not in get_args(Issue):
            raise OpensetError(
                f"{name} has a row with the path {finding.path!r} and the issue {finding.issue!r}; "
                f"give each row a path and one of {listed(get_args(Issue))}, or delete it"
            )
        if finding.issue in ("duplicate", "leak"):
            # ``related`` names the copy to keep too, and is the cell that a person may edit.
            finding = finding._replace(keep=finding.related)
        accepted.append(finding)
    return accepted


def digest_review(review: Sequence[Accepted]) -> str:
    """Digest a review, so that a second run of it is recognised as the same one.

    Parameters
    ----------
    review : sequence of Accepted
        The accepted findings, in any order.

    Returns
    -------
    str
        Sixteen hexadecimal digits.
    """
    return hashlib.sha256(json.dumps(sorted(review)).encode()).hexdigest()[:16]


class _ReviewRows(NamedTuple):
    """The rows below a header, wrapped since ``find_in_one_sheet`` takes ``[]`` for no result."""

    rows: list[dict[str, str]]


def _rows_below_header(readings: list[Reading]) -> _ReviewRows | None:
    """Look for the audit's header in each reading of a sheet, and return the rows below it."""
    for reading in readings:
        for place, header in enumerate(reading.opening_rows):
            if set(header) >= set(Accepted._fields):
                below = islice(reading.lines(), place + 1, None)
                filled = (cells for _, cells in below if any(cells) and cells != header)
                return _ReviewRows([dict(zip(header, cells, strict=False)) for cells in filled])
    return None

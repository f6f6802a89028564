"""Reading the findings that a person has accepted: a page's table, or an edited one."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, get_args

from openset.base.errors import OpensetError, listed
from openset.samples.tabular.lines import Reading
from openset.samples.tabular.reader import sheets_in, the_one_sheet
from openset.workflows.audit.findings import PASSED, Issue


class Accepted(NamedTuple):
    """The cells of one finding that say what to do. Any but the first two may be empty."""

    path: str
    issue: str
    label: str
    related: str
    sha256: str
    keep: str
    keep_sha256: str


def read_review(table: str) -> list[Accepted]:
    """Read a table in any format that a list of files may have."""
    with sheets_in(table) as sheets:
        found = the_one_sheet(sheets, _below_header)
    if found is None:
        raise OpensetError(
            f"{table} lacks some of the columns {listed(Accepted._fields)}; give the table that "
            "the audit or its page wrote, and delete only rows from it"
        )
    return accepted_in(found.rows, table)


def accepted_in(rows: Iterable[Mapping[str, object]], name: str) -> list[Accepted]:
    """Check the rows of an audit, before any of them is carried out."""
    accepted = []
    for row in rows:
        each = Accepted(*(str(row.get(column) or "") for column in Accepted._fields))
        if each.issue == PASSED:
            continue
        if not each.path or each.issue not in get_args(Issue):
            raise OpensetError(
                f"{name} has a row with the path {each.path!r} and the issue {each.issue!r}; give "
                f"each row a path and one of {listed(get_args(Issue))}, or delete it"
            )
        if each.issue in ("duplicate", "leak"):
            each = each._replace(keep=each.related)  # the cell that a person sees and may edit
        accepted.append(each)
    return accepted


def name_of(review: Sequence[Accepted]) -> str:
    """Digest a review, so that a second run of it is known as the same one."""
    return hashlib.sha256(json.dumps(sorted(review)).encode()).hexdigest()[:16]


class _Found(NamedTuple):
    rows: list[dict[str, str]]  # there may be none


def _below_header(readings: list[Reading]) -> _Found | None:
    for reading in readings:
        for place, header in enumerate(reading.start):
            if set(header) >= set(Accepted._fields):
                below = islice(reading.lines(), place + 1, None)
                filled = (cells for _, cells in below if any(cells) and cells != header)
                return _Found([dict(zip(header, cells, strict=False)) for cells in filled])
    return None

"""Turning a table of features, in a file or in memory, into a sample table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted, listed, warn
from openset.samples.addresses import stem_of
from openset.samples.features.choosing import choose_schema, named_columns
from openset.samples.features.coding import check_calculated, encode_frame, feature_columns
from openset.samples.features.feature_files import SUFFIXES, read_frame
from openset.samples.features.footers import summary_rows
from openset.samples.features.roles import Roles, column_named, find_roles
from openset.samples.names import unify_spellings
from openset.samples.packed import Part
from openset.samples.parts import rows_of_part
from openset.samples.table import NO_LABEL, Label, Samples
from openset.samples.tabular.frame import Column, Frame
from openset.samples.tabular.schema import NO_CHOICES, ColumnChoices, Schema, column_key


class Row:
    """One row of a table of features, as the source of a sample.

    Attributes
    ----------
    values : ndarray of shape (n_used,)
        A number for each column that the schema uses.
    error : str or None
        Why the row cannot be used, or None if it can.
    """

    values: Floats
    error: str | None

    def fill(self, values: Floats, error: str | None) -> Self:
        """Set the row's content.

        Parameters
        ----------
        values : ndarray of shape (n_used,)
            A number for each column that the schema uses.
        error : str or None
            Why the row cannot be used, or None if it can.

        Returns
        -------
        Row
            This row itself.
        """
        self.values = values
        self.error = error
        return self


class NamedRow(Row, str):
    """A row of a file. It is also a string: its name, ``FILE#ID`` or else ``FILE#NUMBER``."""


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    """How a table of features is to be read.

    Attributes
    ----------
    schema : Schema or None
        The columns of the model that the rows are for. With None, they are chosen from the table.
    choices : ColumnChoices
        The user's options for the columns.
    part : {"train", "test"} or None
        Which rows to take of a table that has a column 'split', or None to take all.
    needs_labels : bool
        Whether to refuse a row without a label, among rows that have one. Otherwise it gets the
        label ``NO_LABEL``.
    """

    schema: Schema | None = None
    choices: ColumnChoices = NO_CHOICES
    part: Part | None = None
    needs_labels: bool = False


def only_tables_error(schema: Schema) -> OpensetError:
    """Make the refusal for a model of tables that was given something else.

    Parameters
    ----------
    schema : Schema
        The model's columns, which the message lists.

    Returns
    -------
    OpensetError
        The error, for the caller to raise.
    """
    columns = listed(schema.used, 4) if schema.names else counted(len(schema.used), "number")
    return OpensetError(
        f"this model was fitted on a table, and cannot read images; give it rows with {columns}, "
        f"as an array, a DataFrame or a file that ends in {', '.join(SUFFIXES)}"
    )


def read_table(path: str, request: TableRequest) -> Samples:
    r"""Read a file of features, with one sample for each row.

    Rows of totals and closing notes are left out, with a warning. A row that cannot be read stays,
    with the reason in its source.

    Parameters
    ----------
    path : str
        The file's path or remote location.
    request : TableRequest
        Which columns and rows to take.

    Returns
    -------
    Samples
        The rows, with their features as embeddings and with a schema. Without labels they are one
        class, which is named after the file.

    Raises
    ------
    OpensetError
        If the file cannot be read, or its columns or labels cannot be used.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("runs.csv").write_text("id,speed,label\na,1.5,slow\nb,9.5,fast\nc,2.5,slow\n")
    >>> samples = read_table("runs.csv", TableRequest())
    >>> samples.ids[0], samples.schema.used, samples.classes
    ('runs.csv#a', ['speed'], ['fast', 'slow'])
    """
    frame = read_frame(path, request.part or "test")
    summaries = summary_rows(frame)
    if summaries.any():
        rows = listed(f"{path}#{number}" for number in frame.row_numbers[summaries])
        warn(f"left out totals and notes, which are no samples: {rows}")
        frame = frame[np.flatnonzero(~summaries)]
    try:
        samples = _samples_of(frame, request, path)
    except OpensetError as error:
        raise OpensetError(f"cannot use {path}: {error}") from error
    return samples if samples.classes else replace(samples, classes=[stem_of(path)])


def samples_in_memory(frame: Frame, request: TableRequest, *, labelled: bool) -> Samples:
    """Make a sample of each row of a table in memory.

    Totals and notes are looked for only if the request has no schema. They are marked as unreadable
    rather than dropped, so that the caller's own labels and groups still line up with the rows.

    Parameters
    ----------
    frame : Frame
        The table, as it was taken from an array or a data frame.
    request : TableRequest
        Which columns and rows to take.
    labelled : bool
        Whether the caller uses the table's own labels. If not, a column 'category' is a feature.

    Returns
    -------
    Samples
        The rows, with their features as embeddings and with a schema. There are classes only if the
        table has a column of labels.

    Raises
    ------
    OpensetError
        If the table's columns or labels cannot be used.
    """
    if not request.schema:
        totals = np.flatnonzero(summary_rows(frame)).tolist()
        faults = dict.fromkeys(totals, "it is a total or a note, and no sample")
        frame = replace(frame, faults={**frame.faults, **faults})
    if not labelled and column_named("category", frame.columns):
        # Where the labels come from elsewhere, this is an ordinary word for a feature.
        choices = request.choices
        if "category" not in map(column_key, (*choices.drop, choices.label or "")):
            request = replace(request, choices=replace(choices, keep=(*choices.keep, "category")))
    return _samples_of(frame, request, None)


def _samples_of(frame: Frame, request: TableRequest, path: str | None) -> Samples:
    """Make a sample of each row of the wanted part. ``path`` is None for a table in memory."""
    roles = _roles_in(frame, request)
    if request.part and roles.split:
        needed_labels = roles.label.texts if roles.label and request.needs_labels else None
        wanted = rows_of_part(roles.split.texts, request.part, path or "the table", needed_labels)
        frame = frame[np.flatnonzero(wanted)]
        roles = _roles_in(frame, request)  # the earlier roles hold the columns of all the rows
    schema = request.schema or _schema_for(frame, request)
    encoded = encode_frame(frame, schema, roles)
    rows = encoded.rows
    faults = encoded.faults

    if path:
        ids = [f"{path}#{name}" for name in _row_names(frame, roles)]
    else:
        ids = [f"#{number}" for number in frame.row_numbers.tolist()]
    labels = None
    if roles.label and roles.label.filled.any():
        labels = _labels(roles.label, ids, faults, request, as_text=bool(path))
    groups = [name or None for name in roles.group.texts] if roles.group else None
    sources: list[Row] = []
    if path or faults:  # rows in memory need no more than their array, if all can be read
        blanks = [NamedRow(name) if path else Row() for name in ids]
        sources = [blank.fill(rows[row], faults.get(row)) for row, blank in enumerate(blanks)]
    samples = Samples.of(rows, labels, groups)
    return replace(samples, ids=ids, sources=sources, schema=encoded.schema)


def without_bad_rows(samples: Samples) -> Samples:
    """Drop the rows of a table of features that cannot be read.

    Parameters
    ----------
    samples : Samples
        Any samples. Those that are not such rows are kept.

    Returns
    -------
    Samples
        The other rows. The reasons are added to ``left_out.unreadable``, as those of files are.
    """
    errors = [source.error if isinstance(source, Row) else None for source in samples.sources]
    if not any(errors):
        return samples
    reasons = {name: error for name, error in zip(samples.ids, errors, strict=True) if error}
    readable = samples[np.array([not error for error in errors])]
    return readable.with_left_out(unreadable={**samples.left_out.unreadable, **reasons})


def _roles_in(frame: Frame, request: TableRequest) -> Roles:
    """Find the columns that describe the rows, among those with no other known use."""
    choices = request.choices
    schema = request.schema
    taken = [*choices.drop, *choices.keep, *(schema.used if schema and schema.names else ())]
    taken_keys = set(map(column_key, taken))
    free = [column for column in frame.columns if column_key(column.name) not in taken_keys]
    label = None
    if schema:  # new rows need no label, or may have it under a usual name
        name = schema.label or choices.label
        label = column_named(name, free) if name else None
    elif choices.label:
        label = named_columns([choices.label], frame.columns, "--label-column")[0]
    has_x = any(column_key(column.name) == "x" for column in frame.columns)
    return find_roles(free, label, has_x=has_x)


def _schema_for(frame: Frame, request: TableRequest) -> Schema:
    """Choose the columns of features, judging only by the rows that can be read."""
    readable = np.flatnonzero(~np.isin(frame.row_numbers, list(frame.faults)))
    frame = frame[readable] if 0 < len(readable) < len(frame) else frame
    choices = request.choices
    if frame.vectors is None:
        return choose_schema(frame.columns, _roles_in(frame, request), choices, named=frame.named)
    # The columns beside a matrix are no features, whatever they hold.
    beside = {column_key(column.name) for column in frame.columns}
    choices = replace(
        choices, drop=[name for name in choices.drop if column_key(name) not in beside]
    )
    no_roles = find_roles([], None, has_x=False)
    return choose_schema(feature_columns(frame), no_roles, choices, named=False)


def _row_names(frame: Frame, roles: Roles) -> Sequence[str]:
    """Name the rows by the first column that gives each a name of its own, or else by number."""
    counters = [column for column in frame.columns if column.name == "index" and _is_whole(column)]
    for column in (*roles.row_names, *counters):
        if len(set(column.texts) - {""}) == len(frame):
            return column.texts
    return [str(number) for number in frame.row_numbers.tolist()]


def _is_whole(column: Column) -> bool:
    return bool((column.numbers == np.round(column.numbers)).all())


def _labels(
    column: Column,
    ids: Sequence[str],
    faults: dict[int, str],
    request: TableRequest,
    *,
    as_text: bool,
) -> list[Label]:
    """Read each row's class, which is ``NO_LABEL`` for a row that may go without one.

    With ``as_text``, as for a file, the labels are always strings. Otherwise a column that was
    stored as whole numbers gives integers.
    """
    if request.needs_labels:
        check_calculated(column)
    if not as_text and column.written is None and _is_whole(column):
        return [int(value) for value in column.numbers.tolist()]
    # A class may be named 'None' or 'NA', so only an empty cell is no label.
    texts = [text or NO_LABEL for text in column.texts]
    unlabelled = [row for row, text in enumerate(texts) if text == NO_LABEL]
    if request.needs_labels and unlabelled:
        if readable := [row for row in unlabelled if row not in faults]:
            raise OpensetError(
                f"{ids[readable[0]]} has no label, though others do; fill it in, or remove the row"
            )
        # These rows are unreadable, and will be dropped. Until then they must not form a class.
        names, counts = np.unique([text for text in texts if text], return_counts=True)
        for row in unlabelled:
            texts[row] = str(names[counts.argmax()])
    return unify_spellings(texts)

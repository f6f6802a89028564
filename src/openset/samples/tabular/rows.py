"""From a table of features, in a file or in memory, to the sample table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted, listed, warn
from openset.samples.addresses import stem_of
from openset.samples.names import one_spelling
from openset.samples.packed import Part
from openset.samples.parts import rows_of_part
from openset.samples.table import Label, Samples
from openset.samples.tabular.choosing import choose_schema, named_columns
from openset.samples.tabular.coding import check_calculated, coded, feature_columns
from openset.samples.tabular.feature_files import SUFFIXES, read_frame
from openset.samples.tabular.footers import summary_rows
from openset.samples.tabular.frame import Column, Frame
from openset.samples.tabular.roles import Roles, column_named, find_roles
from openset.samples.tabular.schema import NO_CHOICES, ColumnChoices, Schema, column_key


class Row:
    """One sample of a table: a number for each column that is used, or why it cannot be read."""

    values: Floats
    error: str | None

    def holding(self, values: Floats, error: str | None) -> Self:
        self.values = values
        self.error = error
        return self


class NamedRow(Row, str):
    """A row of a file, which is named ``FILE#ID`` or else ``FILE#NUMBER``."""


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    """How a table is to be read.

    Attributes
    ----------
    schema
        The columns of the model that the rows are for. Without it they are chosen from the table.
    choices
        What the user said of the columns.
    part
        Which rows to take of a table that has a column 'split', or None to take all.
    needs_labels
        Whether a row without a label, among rows that have one, is to be refused.
    """

    schema: Schema | None = None
    choices: ColumnChoices = NO_CHOICES
    part: Part | None = None
    needs_labels: bool = False


def only_tables(schema: Schema) -> OpensetError:
    columns = listed(schema.used, 4) if schema.names else counted(len(schema.used), "number")
    return OpensetError(
        f"this model was fitted on a table, and cannot read images; give it rows with {columns}, "
        f"as an array, a DataFrame or a file that ends in {', '.join(SUFFIXES)}"
    )


def read_table(path: str, request: TableRequest) -> Samples:
    """Read a file's rows. Without labels it is one class, named after it."""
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


def samples_in_memory(frame: Frame, request: TableRequest) -> Samples:
    """Make a sample of every row, so that the caller's own labels and groups still line up.

    There are classes only if the table has a column of labels.
    """
    if not request.schema:
        totals = np.flatnonzero(summary_rows(frame)).tolist()
        faults = dict.fromkeys(totals, "it is a total or a note, and no sample")
        frame = replace(frame, faults={**frame.faults, **faults})
    if not request.needs_labels and column_named("category", frame.columns):
        # Where the labels come from elsewhere, this is an ordinary word for a feature.
        choices = request.choices
        if "category" not in map(column_key, (*choices.drop, choices.label or "")):
            request = replace(request, choices=replace(choices, keep=(*choices.keep, "category")))
    return _samples_of(frame, request, None)


def _samples_of(frame: Frame, request: TableRequest, path: str | None) -> Samples:
    roles = _roles_in(frame, request)
    if request.part and roles.split:
        wanted = rows_of_part(roles.split.texts, request.part, path or "the table")
        frame = frame[np.flatnonzero(wanted)]
        roles = _roles_in(frame, request)
    schema = request.schema or _schema_for(frame, request)
    rows, faults, schema = coded(frame, schema, roles)

    if path:
        ids = [f"{path}#{name}" for name in _row_names(frame, roles)]
    else:
        ids = [f"#{number}" for number in frame.row_numbers.tolist()]
    labels = None
    if roles.label and roles.label.filled.any():
        labels = _labels(roles.label, ids, faults, request, as_text=bool(path))
    groups = [name or None for name in roles.group.texts] if roles.group else None
    sources: list[Row] = []
    if path or faults:  # rows in memory that are all sound need no more than their array
        blanks = [NamedRow(name) if path else Row() for name in ids]
        sources = [each.holding(rows[at], faults.get(at)) for at, each in enumerate(blanks)]
    return replace(Samples.of(rows, labels, groups), ids=ids, sources=sources, schema=schema)


def without_bad_rows(samples: Samples) -> Samples:
    """Drop the rows of a table that cannot be read, and note why, as is done for files."""
    errors = [source.error if isinstance(source, Row) else None for source in samples.sources]
    if not any(errors):
        return samples
    lost = {name: error for name, error in zip(samples.ids, errors, strict=True) if error}
    sound = samples[np.array([not error for error in errors])]
    return sound.leaving_out(unreadable={**samples.left_out.unreadable, **lost})


def _roles_in(frame: Frame, request: TableRequest) -> Roles:
    """Find the label and its kin, among the columns that are not known to be something else."""
    choices = request.choices
    schema = request.schema
    taken = [*choices.drop, *choices.keep, *(schema.used if schema and schema.names else ())]
    taken_keys = set(map(column_key, taken))
    free = [each for each in frame.columns if column_key(each.name) not in taken_keys]
    label = None
    if schema:  # new rows need no label, or may have it under a usual name
        name = schema.label or choices.label
        label = column_named(name, free) if name else None
    elif choices.label:
        label = named_columns([choices.label], frame.columns, "--label-column")[0]
    has_x = any(column_key(each.name) == "x" for each in frame.columns)
    return find_roles(free, label, has_x=has_x)


def _schema_for(frame: Frame, request: TableRequest) -> Schema:
    """Choose the columns by the rows that can be read."""
    sound = np.flatnonzero(~np.isin(frame.row_numbers, list(frame.faults)))
    frame = frame[sound] if 0 < len(sound) < len(frame) else frame
    choices = request.choices
    if frame.vectors is None:
        return choose_schema(frame.columns, _roles_in(frame, request), choices, named=frame.named)
    # The columns beside a matrix are no features, whatever they hold.
    beside = {column_key(each.name) for each in frame.columns}
    choices = replace(choices, drop=[n for n in choices.drop if column_key(n) not in beside])
    no_roles = find_roles([], None, has_x=False)
    return choose_schema(feature_columns(frame), no_roles, choices, named=False)


def _row_names(frame: Frame, roles: Roles) -> Sequence[str]:
    """Name the rows by the first column that gives each a name of its own, or else by number."""
    counters = [each for each in frame.columns if each.name == "index" and _is_whole(each)]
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
    """Give each row's class. A row that may go without one is put in the commonest class."""
    if request.needs_labels:
        check_calculated(column)
    if not as_text and column.written is None and _is_whole(column):
        return [int(value) for value in column.numbers.tolist()]
    # A class may be named 'None' or 'NA', so only an empty cell is no label.
    bare = [row for row, text in enumerate(column.texts) if not text]
    if request.needs_labels and (sound := [row for row in bare if row not in faults]):
        raise OpensetError(
            f"{ids[sound[0]]} has no label, though others do; fill it in, or remove the row"
        )
    texts = list(column.texts)
    if bare:
        names, counts = np.unique([text for text in texts if text], return_counts=True)
        for row in bare:
            texts[row] = str(names[counts.argmax()])
    return one_spelling(texts)

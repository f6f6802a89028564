"""Turning a frame's columns into the rows of numbers that a model stores and scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted, listed
from openset.samples.features.choosing import categories_in, category_key
from openset.samples.features.roles import Roles, column_named
from openset.samples.tabular.frame import Column, Frame, numbered_name
from openset.samples.tabular.schema import Schema
from openset.samples.tabular.workbooks import CALCULATE_IT, NOT_CALCULATED

_MOST_CHARACTERS_SHOWN = 40  # of a cell that a message quotes


class EncodedRows(NamedTuple):
    """A table's rows as numbers.

    Attributes
    ----------
    rows : ndarray of shape (n_rows, n_used)
        A number for each column that the schema uses. A category is its index, and a missing value
        is NaN.
    faults : dict of int to str
        Why a row cannot be used, by its index in ``rows``.
    schema : Schema
        The schema, with any categories that are new added at the end.
    """

    rows: Floats
    faults: dict[int, str]
    schema: Schema


def feature_columns(frame: Frame) -> Sequence[Column]:
    """List the columns of a frame that may be features.

    Parameters
    ----------
    frame : Frame
        The table.

    Returns
    -------
    sequence of Column
        The columns of its matrix if it has one, named "column 1" and so on. Otherwise, all its
        columns.
    """
    if frame.vectors is None:
        return frame.columns
    return [Column(numbered_name(place), numbers) for place, numbers in enumerate(frame.vectors.T)]


def encode_frame(frame: Frame, schema: Schema, roles: Roles) -> EncodedRows:
    """Turn the columns that a schema uses into rows of numbers.

    Parameters
    ----------
    frame : Frame
        The table. Its columns are matched by name if both it and the schema have names, and
        otherwise by position.
    schema : Schema
        The columns to take, and their known categories.
    roles : Roles
        The frame's columns that describe the rows, which matching by position passes over.

    Returns
    -------
    EncodedRows
        All the rows, with the faults of those that cannot be used.

    Raises
    ------
    OpensetError
        If a needed column is missing, has uncalculated formulas, or has an ambiguous decimal mark.
    """
    faults: dict[int, str] = {}
    is_whole_matrix = frame.vectors is not None and frame.vectors.shape[1] == len(schema.used)
    if frame.vectors is not None and is_whole_matrix and not schema.categories:
        rows = frame.vectors
    else:
        categories = dict(schema.categories)
        columns = []
        for name, column in zip(schema.used, _match_columns(frame, schema, roles), strict=True):
            check_calculated(column)
            if name in categories:
                categories[name] = categories_in(column, categories[name])
                columns.append(_category_numbers(column, categories[name]))
            else:
                faults = _texts_among_numbers(column) | faults
                columns.append(column.numbers)
        rows = np.column_stack(columns)
        rows = rows if rows.dtype == np.float32 else rows.astype(np.float64)
        schema = schema.model_copy(update={"categories": categories})

    for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)).tolist():
        if np.isinf(rows[row]).any():
            name = schema.used[np.isinf(rows[row]).argmax()]
            faults.setdefault(row, f"{name!r} is infinite; give a number")
        elif np.isnan(rows[row]).all():
            faults.setdefault(row, "it has no values; fill them in, or remove the row")
    numbers = frame.row_numbers.tolist() if frame.faults else []
    faults |= {
        row: frame.faults[number] for row, number in enumerate(numbers) if number in frame.faults
    }
    return EncodedRows(rows, faults, schema)


def check_calculated(column: Column) -> None:
    """Check that a column of a workbook holds the results of all its formulas.

    Parameters
    ----------
    column : Column
        A column from any kind of file.

    Raises
    ------
    OpensetError
        If a formula in it was never calculated.
    """
    if column.written is not None and NOT_CALCULATED in column.written:
        raise OpensetError(
            f"the column {column.name!r} has formulas that were never calculated; {CALCULATE_IT}"
        )


def _match_columns(frame: Frame, schema: Schema, roles: Roles) -> list[Column]:
    """Find the frame's column for each one that the schema uses."""
    columns = feature_columns(frame)
    if schema.names and frame.named and frame.vectors is None:
        exact = {column.name: column for column in columns}
        if len(exact) < len(columns):  # ``column_named`` then refuses a needed name that repeats
            exact = {}
        found = {name: exact.get(name) or column_named(name, columns) for name in schema.used}
        if missing := [name for name, column in found.items() if column is None]:
            raise OpensetError(
                f"it lacks the model's columns {listed(missing, 4)}; add them, or fit again "
                "with --drop-columns"
            )
        return [column for column in found.values() if column]

    # Match by position, if the number of columns fits with or without those that describe the rows.
    describing = [roles.label, roles.group, roles.split, *roles.row_names, *roles.like_labels]
    features = [
        column
        for column in columns
        if not (column.is_index or any(column is other for other in describing))
    ]
    for names in schema.orders():
        for given in (features, columns):
            if len(given) == len(names):
                by_name = dict(zip(names, given, strict=True))
                return [by_name[name] for name in schema.used]
    raise OpensetError(
        f"it has {counted(len(features), 'column')}, and the model has {len(schema.used):,}; "
        "give the columns that it was fitted on"
    )


def _category_numbers(column: Column, categories: Sequence[str]) -> Floats:
    by_key = {category_key(name): float(place) for place, name in enumerate(categories)}
    by_text = {text: by_key.get(category_key(text), np.nan) for text in set(column.texts)}
    numbers = np.array([by_text[text] for text in column.texts])
    return np.where(column.filled, numbers, np.nan)


def _texts_among_numbers(column: Column) -> dict[int, str]:
    """Give a fault to each row that holds text in a column of numbers, by the row's index.

    The whole column is refused if its decimal mark is unclear.
    """
    if column.ambiguous:
        raise OpensetError(
            f"{column.ambiguous!r} in the column {column.name!r} may have a decimal mark or a "
            "separator of thousands; save the numbers with no separators of thousands"
        )
    return {
        row: f"{column.name!r} holds {column.texts[row][:_MOST_CHARACTERS_SHOWN]!r}; give a number"
        for row in np.flatnonzero(column.holds_text).tolist()
    }

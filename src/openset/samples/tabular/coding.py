"""Turning a frame's columns into the rows of numbers that a model stores and scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted, listed
from openset.samples.tabular.choosing import categories_in, category_key
from openset.samples.tabular.frame import Column, Frame, numbered_name
from openset.samples.tabular.roles import Roles, column_named
from openset.samples.tabular.schema import Schema
from openset.samples.tabular.workbooks import CALCULATE_IT, NOT_CALCULATED

_SHOWN = 40  # characters of a cell in a message


class Coded(NamedTuple):
    """Rows as numbers, why some cannot be used, and the schema with any categories that are new."""

    rows: Floats
    faults: dict[int, str]  # by the place in ``rows``
    schema: Schema


def feature_columns(frame: Frame) -> Sequence[Column]:
    """Give the columns that may be features: those of the frame's matrix, if it has one."""
    if frame.vectors is None:
        return frame.columns
    return [Column(numbered_name(at), numbers) for at, numbers in enumerate(frame.vectors.T)]


def coded(frame: Frame, schema: Schema, roles: Roles) -> Coded:
    """Read the columns that the schema uses, by their names or else by their places."""
    faults: dict[int, str] = {}
    is_whole_matrix = frame.vectors is not None and frame.vectors.shape[1] == len(schema.used)
    if frame.vectors is not None and is_whole_matrix and not schema.categories:
        rows = frame.vectors
    else:
        categories = dict(schema.categories)
        columns = []
        for name, column in zip(schema.used, _matched(frame, schema, roles), strict=True):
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
    faults |= {row: frame.faults[each] for row, each in enumerate(numbers) if each in frame.faults}
    return Coded(rows, faults, schema)


def check_calculated(column: Column) -> None:
    if column.written is not None and NOT_CALCULATED in column.written:
        raise OpensetError(
            f"the column {column.name!r} has formulas that were never calculated; {CALCULATE_IT}"
        )


def _matched(frame: Frame, schema: Schema, roles: Roles) -> list[Column]:
    """Find the frame's column for each one that the schema uses."""
    columns = feature_columns(frame)
    if schema.names and frame.named and frame.vectors is None:
        exact = {each.name: each for each in columns}
        if len(exact) < len(columns):  # the search below refuses a name that is needed and twice
            exact = {}
        found = {name: exact.get(name) or column_named(name, columns) for name in schema.used}
        if missing := [name for name, column in found.items() if column is None]:
            raise OpensetError(
                f"it lacks the model's columns {listed(missing, 4)}; add them, or fit again "
                "with --drop-columns"
            )
        return [column for column in found.values() if column]

    describing = [roles.label, roles.group, roles.split, *roles.row_names, *roles.like_labels]
    features = [
        each for each in columns if not (each.is_index or any(each is one for one in describing))
    ]
    for names in schema.orders():
        for given in (features, columns):
            if len(given) == len(names):
                by_name = dict(zip(names, given, strict=True))
                return [by_name[name] for name in schema.used]
    raise OpensetError(
        f"it has {counted(len(features), 'column')}, and the model {len(schema.used):,}; "
        "give the columns that it was fitted on"
    )


def _category_numbers(column: Column, categories: Sequence[str]) -> Floats:
    by_key = {category_key(name): float(place) for place, name in enumerate(categories)}
    by_text = {text: by_key.get(category_key(text), np.nan) for text in set(column.texts)}
    numbers = np.array([by_text[text] for text in column.texts])
    return np.where(column.filled, numbers, np.nan)


def _texts_among_numbers(column: Column) -> dict[int, str]:
    if column.ambiguous:
        raise OpensetError(
            f"{column.ambiguous!r} in the column {column.name!r} may have a decimal mark or a "
            "separator of thousands; save the numbers with no separators of thousands"
        )
    return {
        row: f"{column.name!r} holds {column.texts[row][:_SHOWN]!r}; give a number"
        for row in np.flatnonzero(column.holds_text).tolist()
    }

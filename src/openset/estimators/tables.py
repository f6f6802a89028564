"""Reading a table of features from whichever container a caller holds it in."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from openset.base.errors import OpensetError
from openset.samples.tabular.frame import Frame, frame_of_columns, frame_of_matrix


def column_names(names: str | Iterable[object] | None) -> tuple[str, ...]:
    """Bring a parameter such as ``drop_columns`` into one form.

    Parameters
    ----------
    names : str, iterable or None
        One column's name, or the names or numbers of several.

    Returns
    -------
    tuple of str
        The names as strings. It is empty for None.
    """
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def is_data_frame(table: Any) -> bool:
    """Tell whether a table is one of pandas, Polars or Arrow, without importing any of them.

    Parameters
    ----------
    table : object
        A caller's ``X``.

    Returns
    -------
    bool
        Whether it has ``columns`` and a ``shape``, as the tables of those libraries have.
    """
    return hasattr(table, "columns") and hasattr(table, "shape")


def frame_in(table: Any) -> Frame:
    """Convert a caller's table to openset's own ``Frame``.

    Parameters
    ----------
    table : DataFrame, list of dict, sparse matrix or array-like of shape (n_samples, n_features)
        The table. Its cells may hold numbers or text, or be empty.

    Returns
    -------
    Frame
        The same cells, with the columns' names if there are any.

    Raises
    ------
    OpensetError
        If scikit-learn does not accept the table as a 2-D array.
    """
    if is_data_frame(table):
        return _from_data_frame(table)
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        names = list(dict.fromkeys(name for record in table for name in record))
        columns = [[record.get(name) for record in table] for name in names]
        return frame_of_columns([str(name).strip() for name in names], columns)
    if _holds_text(table):
        return frame_of_columns(None, list(np.asarray(table, object).T))
    floats = [np.float64, np.float32]
    try:
        matrix = check_array(table, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
    except ValueError as error:
        raise OpensetError(str(error)) from error
    return frame_of_matrix(matrix)


def _from_data_frame(table: Any) -> Frame:
    """Convert a table of pandas, Polars or Arrow. Columns that are only numbered get no names."""
    # Arrow has the names in ``column_names``, since its ``columns`` are the data.
    labels = list(getattr(table, "column_names", table.columns))
    is_pandas = hasattr(table, "iloc")
    if is_pandas:
        columns = [column for _, column in table.items()]
    else:
        columns = [table[label] for label in labels]
    named = not all(isinstance(label, int | np.integer) for label in labels)
    names = [str(label).strip() for label in labels]
    categorical = [
        name
        for name, column in zip(names, columns, strict=True)
        if str(getattr(column, "dtype", "")).lower().startswith("categor")
    ]
    arrays = [np.asarray(column) for column in columns]
    return frame_of_columns(names if named else None, arrays, categorical=categorical)


def _holds_text(table: Any) -> bool:
    """Tell whether a 2-D array or a list of rows has a cell that is a string or None."""
    if not isinstance(table, np.ndarray | list | tuple):
        return False
    if isinstance(table, np.ndarray) and table.dtype.kind not in "OU":
        return False
    cells = np.asarray(table, object)
    return cells.ndim == 2 and any(cell is None or isinstance(cell, str) for cell in cells.flat)

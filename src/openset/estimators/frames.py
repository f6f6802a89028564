"""Turning verdicts into a pandas DataFrame, for ``inspect(as_frame=True)``."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from openset.base.errors import OpensetError
from openset.model.verdict import COLUMNS, Verdict

# The pandas types that allow a missing value, which any field of a verdict may be.
_NULLABLE_TYPES = {bool: "boolean", int: "Int64", float: "float64"}


def verdicts_as_frame(verdicts: Sequence[Verdict], samples: Any) -> Any:
    """Make a DataFrame with a row for each verdict, and a column for each of its fields.

    Parameters
    ----------
    verdicts : sequence of Verdict
        The verdicts, in the order of the samples.
    samples : object
        The ``X`` that was judged. If it has a pandas index of the same length, the result keeps it.

    Returns
    -------
    pandas.DataFrame
        The verdicts, in column types that allow missing values.

    Raises
    ------
    OpensetError
        If pandas is not installed.
    """
    try:
        pandas = import_module("pandas")
    except ImportError as error:
        raise OpensetError("as_frame needs pandas; run pip install pandas") from error
    index = getattr(samples, "index", None)
    if not isinstance(index, pandas.Index) or len(index) != len(verdicts):
        index = None
    frame = pandas.DataFrame([vars(verdict) for verdict in verdicts], index, list(COLUMNS))
    return frame.astype(
        {name: _NULLABLE_TYPES[kind] for name, kind in COLUMNS.items() if kind in _NULLABLE_TYPES}
    )

"""Verdicts as a pandas DataFrame."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from openset.base.errors import OpensetError
from openset.model.verdict import COLUMNS, Verdict

_TYPES = {bool: "boolean", int: "Int64", float: "float64"}  # which can all be missing


def frame_of(verdicts: Sequence[Verdict], given: Any) -> Any:
    """Keep the index of the samples that were ``given``, if they have one."""
    try:
        pandas = import_module("pandas")
    except ImportError as error:
        raise OpensetError("as_frame needs pandas; run pip install pandas") from error
    index = getattr(given, "index", None)
    index = index if isinstance(index, pandas.Index) and len(index) == len(verdicts) else None
    frame = pandas.DataFrame([*map(vars, verdicts)], index, [*COLUMNS])
    return frame.astype({name: _TYPES[kind] for name, kind in COLUMNS.items() if kind in _TYPES})

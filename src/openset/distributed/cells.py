"""One sample's values as bytes, for a cell of an Arrow table."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from openset.base.archive import pack_arrays, unpack_arrays


def to_cell(fields: Mapping[str, Any]) -> bytes:
    """Arrays, bytes, and whatever JSON holds, which includes names that are not UTF-8."""
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    raw = {name: value.hex() for name, value in fields.items() if isinstance(value, bytes)}
    plain = {name: value for name, value in fields.items() if name not in arrays | raw}
    return json.dumps([plain, raw]).encode() + b"\n" + (pack_arrays(arrays) if arrays else b"")


def from_cell(cell: bytes) -> dict[str, Any]:
    text, _, packed = cell.partition(b"\n")
    plain, raw = json.loads(text)
    arrays = unpack_arrays(packed) if packed else {}
    return {**plain, **arrays, **{name: bytes.fromhex(value) for name, value in raw.items()}}

"""One sample's record as bytes, for a cell of an Arrow table."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array


def to_cell(record: object) -> bytes:
    """Pack arrays, bytes, dataclasses and what JSON holds, such as names that are not UTF-8."""
    arrays: dict[str, Array] = {}

    def tagged(value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"$array": name}
        if isinstance(value, bytes):
            return {"$bytes": value.hex()}
        return {"$record": type(value).__name__, **vars(value)}

    text = json.dumps(record, default=tagged).encode()
    return text + b"\n" + (pack_arrays(arrays) if arrays else b"")


def from_cell(cell: bytes, records: Sequence[type] = ()) -> Any:
    """Unpack a cell, which may hold only those dataclasses."""
    text, _, packed = cell.partition(b"\n")
    arrays, kinds = unpack_arrays(packed) if packed else {}, {k.__name__: k for k in records}

    def untagged(value: dict[str, Any]) -> Any:
        if "$record" in value:
            return kinds[value.pop("$record")](**value)
        if "$bytes" in value:
            return bytes.fromhex(value["$bytes"])
        return arrays[value["$array"]] if "$array" in value else value

    return json.loads(text, object_hook=untagged)

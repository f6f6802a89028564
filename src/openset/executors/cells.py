"""Packing one sample or one result into bytes, to travel through Ray in an Arrow table's cell.

A cell is a line of JSON, followed by any arrays in the safetensors format.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array


def to_cell(record: object) -> bytes:
    """Pack a value into the bytes of one cell.

    Parameters
    ----------
    record : object
        Any nesting of arrays, bytes, dataclasses and what JSON holds. Strings may be file names
        that are not valid UTF-8.

    Returns
    -------
    bytes
        The cell, which ``from_cell`` unpacks.

    Examples
    --------
    >>> from_cell(to_cell({"path": "a.png", "row": np.array([1.0, 2.0])}))
    {'path': 'a.png', 'row': array([1., 2.])}
    """
    arrays: dict[str, Array] = {}

    def tag(value: Any) -> dict[str, Any]:
        """Replace a value that JSON cannot hold by a dictionary whose key says what it was."""
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = value
            return {"$array": name}
        if isinstance(value, bytes):
            return {"$bytes": value.hex()}
        return {"$record": type(value).__name__, **vars(value)}

    text = json.dumps(record, default=tag).encode()
    return text + b"\n" + (pack_arrays(arrays) if arrays else b"")


def from_cell(cell: bytes, records: Sequence[type] = ()) -> Any:
    """Unpack the value that ``to_cell`` packed.

    Parameters
    ----------
    cell : bytes
        The packed value.
    records : sequence of type, default=()
        The only dataclasses that the cell may hold.

    Returns
    -------
    object
        The value. As in JSON, tuples come back as lists.

    Raises
    ------
    KeyError
        If the cell holds a dataclass that is not among ``records``.
    """
    text, _, packed = cell.partition(b"\n")
    arrays = unpack_arrays(packed) if packed else {}
    classes = {record.__name__: record for record in records}

    def untag(value: dict[str, Any]) -> Any:
        """Turn a dictionary that ``to_cell`` tagged back into its value. Any other is kept."""
        if "$record" in value:
            return classes[value.pop("$record")](**value)
        if "$bytes" in value:
            return bytes.fromhex(value["$bytes"])
        return arrays[value["$array"]] if "$array" in value else value

    return json.loads(text, object_hook=untag)

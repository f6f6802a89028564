"""Cache keys for results that depend on openset's own code, such as a training run's."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np


def key_of(*parts: object) -> bytes:
    """Arrays count by their content, and anything else by its ``repr``."""
    digest = hashlib.sha256(_code())
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = part.dtype.str, part.shape
        digest.update(repr(part).encode(errors="backslashreplace"))
    return digest.digest()


@cache
def _code() -> bytes:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()

"""Asking cuDNN for results that repeat, and leaving the caller's settings as they were.

``torch.backends.cudnn.flags`` would raise once a caller has set any ``fp32_precision``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def repeatable(*, in_full: bool = False) -> Iterator[None]:
    """With ``in_full``, convolutions also keep all of float32's bits, as they do on a CPU."""
    cudnn: Any = torch.backends.cudnn
    changes: list[tuple[Any, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    if in_full:
        changes.append((cudnn.conv, "fp32_precision", "ieee"))
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
    try:
        for change in changes:
            setattr(*change)
        yield
    finally:
        for change in before:
            setattr(*change)

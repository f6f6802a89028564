"""Making cuDNN give repeatable results for a while, and then restoring the caller's settings.

``torch.backends.cudnn.flags`` is not used, because it raises an error once a caller has set any
``fp32_precision``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def repeatable_cudnn(*, in_full: bool = False) -> Iterator[None]:
    """Make cuDNN choose deterministic algorithms within a ``with`` block.

    The settings belong to the whole process, so they hold for other threads too.

    Parameters
    ----------
    in_full : bool, default=False
        Whether convolutions must also keep all of float32's bits, as they do on a CPU.
    """
    cudnn: Any = torch.backends.cudnn
    changes: list[tuple[Any, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    if in_full:
        changes.append((cudnn.conv, "fp32_precision", "ieee"))
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
    try:
        for owner, name, value in changes:
            setattr(owner, name, value)
        yield
    finally:
        for owner, name, value in originals:
            setattr(owner, name, value)

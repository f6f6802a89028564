"""The protocol that a workflow is handed, and the executor that works on this machine."""

import ctypes
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from openset.base.cache import cache_folder
from openset.base.errors import OpensetError
from openset.base.streams import usable_cores

R = TypeVar("R")
# It gives one record for each source, in order, working on the executor that it is handed.
Job = Callable[[Any, "Executor"], Iterator[R]]

DEVICES = ("auto", "cpu", "cuda", "mps")
GPU_LANES = 2


class Executor(Protocol):
    """It says where and how work runs. None of it is stored in a model."""

    device: str  # of this machine
    cache: Path | None
    cores: int
    remote: ClassVar[bool]

    @property
    def lanes(self) -> int:
        """The number of calls of a network that should be under way at once."""

    def map(self, job: Job[R], sources: Any, records: Sequence[type]) -> Iterator[R]:
        """Run the job on all the sources. Its results are made of these dataclasses."""


@dataclass
class LocalExecutor:
    device: str = "cpu"
    cache: Path | None = None
    cores: int = field(default_factory=usable_cores)
    remote: ClassVar[bool] = False

    @classmethod
    def on(cls, device: str, *, cache: bool) -> "LocalExecutor":
        return LocalExecutor(resolve_device(device), cache_folder() if cache else None)

    @property
    def lanes(self) -> int:
        return self.cores if self.device == "cpu" else GPU_LANES

    def map(self, job: Job[R], sources: Any, records: Sequence[type]) -> Iterator[R]:
        return job(sources, self)


def resolve_device(device: str) -> str:
    """Choose ``cpu``, ``cuda`` or ``mps``. PyTorch is asked only where there may be a GPU."""
    if device not in DEVICES:
        raise OpensetError(f"no device named {device!r}; choose among {', '.join(DEVICES)}")
    wanted = _likely_device() if device == "auto" else device
    if wanted == "cpu":
        return wanted
    import torch

    if getattr(torch, wanted).is_available():
        return wanted
    if device == "auto":
        return "cpu"
    raise OpensetError(f"PyTorch finds no {device} device here; use --device cpu")


def _likely_device() -> str:
    if platform.system() == "Darwin":
        return "mps" if platform.machine() == "arm64" else "cpu"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "cpu"
    return "cuda" if driver.cuInit(0) == 0 else "cpu"

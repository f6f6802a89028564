"""The protocol that a workflow is handed, and the executor that works on this machine."""

import copy
import ctypes
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from openset.base.cache import cache_folder
from openset.base.errors import OpensetError, cause_of, check_full_install, warn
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
    caches_pictures: bool  # or else nothing is cached from which a picture could be rebuilt
    cores: int
    remote: ClassVar[bool]

    @property
    def lanes(self) -> int:
        """The number of calls of a network that should be under way at once."""

    def map(self, job: Job[R], sources: Any, records: Sequence[type]) -> Iterator[R]:
        """Run the job on all the sources. Its results are made of these dataclasses."""

    def for_training(self) -> "Executor":
        """Give the executor that a network should be trained on."""

    def caching(self, *, pictures: bool) -> "Executor":
        """Give the executor for a model that keeps pictures of its samples, or that keeps none."""


@dataclass
class LocalExecutor:
    device: str = "cpu"
    cache: Path | None = None
    cores: int = field(default_factory=usable_cores)
    free: bool = False  # to choose another device, since the user named none
    caches_pictures: bool = True
    remote: ClassVar[bool] = False

    @classmethod
    def on(cls, device: str, *, cache: bool) -> "LocalExecutor":
        folder = cache_folder() if cache else None
        return LocalExecutor(resolve_device(device), folder, free=device == "auto")

    def for_training(self) -> "LocalExecutor":
        """Take Apple's GPU, since training needs PyTorch in any case."""
        other = copy.copy(self)
        apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
        if self.free and apple and not _why_not("mps"):
            other.device = "mps"
        return other

    def caching(self, *, pictures: bool) -> "LocalExecutor":
        other = copy.copy(self)
        other.caches_pictures = self.caches_pictures and pictures
        return other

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
    if wanted == "cpu" or (device == "auto" and not find_spec("torch")):
        return "cpu"
    check_full_install(f"--device {wanted}")
    if not (cause := _why_not(wanted)):
        return wanted
    if device != "auto":
        raise OpensetError(f"{cause}; use --device cpu")
    warn(f"going on with the CPU, since {cause}")
    return "cpu"


def _why_not(device: str) -> str | None:
    import torch

    if not getattr(torch, device).is_available():
        return f"PyTorch finds no {device} device here"
    try:  # a card that is older than PyTorch's kernels is available all the same
        (torch.ones(1, device=device) + 1).item()
    except RuntimeError as error:
        return f"PyTorch cannot run on this {device} device ({cause_of(error)})"
    return None


def _likely_device() -> str:
    """Look for NVIDIA's driver. On a Mac the CPU is done before PyTorch would have started."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "cpu"
    return "cuda" if driver.cuInit(0) == 0 else "cpu"

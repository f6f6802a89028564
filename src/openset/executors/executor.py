"""The ``Executor`` protocol, which workflows are handed, and the executor for this machine."""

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
# A job is called with some sources and with the executor of the machine that it runs on. It yields
# one result for each source, in order.
Job = Callable[[Any, "Executor"], Iterator[R]]

DEVICES = ("auto", "cpu", "cuda", "mps")
# So many batches are under way on a GPU at once, so that one is copied while the other runs.
GPU_LANES = 2


class Executor(Protocol):
    """Where and how work runs. None of this is stored in a model.

    Attributes
    ----------
    device : {"cpu", "cuda", "mps"}
        The device that networks use on this machine.
    cache : Path or None
        The folder of the cache, or None if nothing is cached.
    caches_pictures : bool
        Whether the cache may keep anything from which a picture could be rebuilt.
    cores : int
        The number of threads to use on this machine.
    remote : bool
        Whether ``map`` sends its jobs to a cluster.
    """

    device: str
    cache: Path | None
    caches_pictures: bool
    cores: int
    remote: ClassVar[bool]

    @property
    def lanes(self) -> int:
        """The number of calls of a network that should be under way at once."""

    def map(self, job: Job[R], sources: Any, records: Sequence[type]) -> Iterator[R]:
        """Run a job on all the sources.

        Parameters
        ----------
        job : callable
            It takes some sources and an executor, and yields one result for each source. For a
            cluster it must be possible to pickle it.
        sources : iterable of Source
            The samples to work on. A cluster needs a sequence.
        records : sequence of type
            The dataclasses that the results are made of, so that they can be unpacked from a
            cluster.

        Yields
        ------
        object
            Each source's result, in the order of the sources.
        """

    def for_training(self) -> "Executor":
        """Choose the executor that a network should be trained with.

        Returns
        -------
        Executor
            A copy, whose device may differ from the one that is best for encoding.
        """

    def with_picture_caching(self, *, pictures: bool) -> "Executor":
        """Copy the executor for a model that may or may not keep pictures of its samples.

        Parameters
        ----------
        pictures : bool
            Whether the model keeps thumbnails. If it does not, the cache keeps nothing from which a
            picture could be rebuilt either.

        Returns
        -------
        Executor
            The copy. It never caches more than this executor does.
        """


@dataclass
class LocalExecutor:
    """The executor that works on this machine's threads.

    Attributes
    ----------
    device : {"cpu", "cuda", "mps"}, default="cpu"
        The device that networks run on.
    cache : Path or None, default=None
        The folder of the cache, or None if nothing is cached.
    cores : int
        The number of threads. By default it is the number of cores that this process may use.
    free : bool, default=False
        Whether training may choose another device, because the user named none.
    caches_pictures : bool, default=True
        Whether the cache may keep anything from which a picture could be rebuilt.
    remote : bool
        False, since jobs run in this process.

    Examples
    --------
    >>> def lengths(sources, executor):
    ...     return map(len, sources)
    >>> list(LocalExecutor().map(lengths, ["a.png", "bb.png"], records=[]))
    [5, 6]
    """

    device: str = "cpu"
    cache: Path | None = None
    cores: int = field(default_factory=usable_cores)
    free: bool = False
    caches_pictures: bool = True
    remote: ClassVar[bool] = False

    @classmethod
    def on(cls, device: str, *, cache: bool) -> "LocalExecutor":
        """Make an executor from the user's options.

        Parameters
        ----------
        device : {"auto", "cpu", "cuda", "mps"}
            The device that the user asked for.
        cache : bool
            Whether to use the user's cache folder.

        Returns
        -------
        LocalExecutor
            An executor on a device that is known to work.

        Raises
        ------
        OpensetError
            If the device is unknown, or was asked for by name and cannot be used.
        """
        folder = cache_folder() if cache else None
        return LocalExecutor(resolve_device(device), folder, free=device == "auto")

    def for_training(self) -> "LocalExecutor":
        """Choose the executor that a network should be trained with.

        A Mac encodes on its CPU, to avoid waiting for PyTorch to start. Training needs PyTorch in
        any case, so it takes Apple's GPU unless the user named a device.

        Returns
        -------
        LocalExecutor
            A copy, on "mps" in that case and otherwise on the same device.
        """
        other = copy.copy(self)
        is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
        if self.free and is_apple_silicon and not _why_not("mps"):
            other.device = "mps"
        return other

    def with_picture_caching(self, *, pictures: bool) -> "LocalExecutor":
        """Copy the executor for a model that may or may not keep pictures of its samples.

        Parameters
        ----------
        pictures : bool
            Whether the model keeps thumbnails.

        Returns
        -------
        LocalExecutor
            A copy that caches pictures only if this executor does and the model keeps them.
        """
        other = copy.copy(self)
        other.caches_pictures = self.caches_pictures and pictures
        return other

    @property
    def lanes(self) -> int:
        """The number of calls of a network under way at once: one a core, or two on a GPU."""
        return self.cores if self.device == "cpu" else GPU_LANES

    def map(self, job: Job[R], sources: Any, records: Sequence[type]) -> Iterator[R]:
        """Run a job on all the sources, in this process.

        Parameters
        ----------
        job : callable
            It is called once, with the sources and this executor.
        sources : iterable of Source
            The samples to work on.
        records : sequence of type
            Only a cluster needs this, to unpack the results.

        Returns
        -------
        iterator
            Each source's result, in the order of the sources.
        """
        return job(sources, self)


def resolve_device(device: str) -> str:
    """Turn the device that the user asked for into one that works here.

    PyTorch is imported only where there may be a GPU, since it is slow to start.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "mps"}
        "auto" means CUDA if NVIDIA's driver and PyTorch are there, and otherwise the CPU. If
        PyTorch then cannot use the GPU, the CPU is taken with a warning.

    Returns
    -------
    {"cpu", "cuda", "mps"}
        The device to run on.

    Raises
    ------
    OpensetError
        If the device is unknown, or was asked for by name and cannot be used.
    """
    if device not in DEVICES:
        raise OpensetError(f"no device named {device!r}; choose among {', '.join(DEVICES)}")
    wanted = _likely_device() if device == "auto" else device
    if wanted == "cpu" or (device == "auto" and not find_spec("torch")):
        return "cpu"
    check_full_install(f"--device {wanted}")
    cause = _why_not(wanted)
    if not cause:
        return wanted
    if device != "auto":
        raise OpensetError(f"{cause}; use --device cpu")
    warn(f"going on with the CPU, since {cause}")
    return "cpu"


def _why_not(device: str) -> str | None:
    """Say why PyTorch cannot use a device, or give None if it can."""
    import torch

    if not getattr(torch, device).is_available():
        return f"PyTorch finds no {device} device here"
    try:  # a card that is too old for PyTorch's kernels still counts as available
        (torch.ones(1, device=device) + 1).item()
    except RuntimeError as error:
        return f"PyTorch cannot run on this {device} device ({cause_of(error)})"
    return None


def _likely_device() -> str:
    """Guess the best device without PyTorch, by looking for NVIDIA's driver.

    A Mac's GPU is never chosen, because its CPU is done before PyTorch would have started.
    """
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "cpu"
    return "cuda" if driver.cuInit(0) == 0 else "cpu"

"""Streaming over threads, in order and with bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Python's interpreter lock leaves little to gain past this, and each thread holds an image.
_MOST_THREADS = 32


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or _MOST_THREADS, _MOST_THREADS)


def cpu_quota(groups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """Count the cores' worth of time that a container may use, if that is limited."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # absent, or "max"
            quota, period = map(int, " ".join((groups / n).read_text() for n in names).split())
            return -(-quota // period) if quota > 0 else None
    return None


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread for small steps, where more would spin against each other."""
    pools = _pools("scipy.linalg" in sys.modules)
    limited: AbstractContextManager[object] = pools.limit(limits=1, user_api="blas")
    return limited


@cache
def _pools(with_scipy: bool) -> Any:
    """Find the loaded thread pools. SciPy's arrival calls for another search."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def threaded_map(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """Map on threads, in order, at most ``ahead`` items in front of the consumer."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

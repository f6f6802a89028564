"""Working through a stream of items on several threads, in order and with bounded memory."""

import math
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
    """Count the CPU cores that this process should keep busy.

    Returns
    -------
    int
        The cores that it may run on, but no more than a container's quota, and at most 32.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or _MOST_THREADS, _MOST_THREADS)


def cpu_quota(groups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """Find how many cores' worth of time a Linux container may use.

    Parameters
    ----------
    groups : Path, default="/sys/fs/cgroup"
        The folder of the control groups, in version 1 or 2 of their layout.

    Returns
    -------
    int or None
        The quota in cores, rounded up, or None if there is no limit.
    """
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # the files are absent, or the quota is "max"
            text = " ".join((groups / name).read_text() for name in names)
            quota, period = map(int, text.split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit linear algebra (BLAS) to one thread.

    This suits small products, and times when other threads keep the cores busy. More BLAS
    threads would then only spin against each other.

    Returns
    -------
    context manager
        The limit starts at once, and ends with the ``with`` block.
    """
    pools = _thread_pools("scipy.linalg" in sys.modules)
    limited: AbstractContextManager[object] = pools.limit(limits=1, user_api="blas")
    return limited


@cache
def _thread_pools(with_scipy: bool) -> Any:
    """Find the thread pools of the libraries that are loaded.

    ``with_scipy`` only keys the cache. SciPy brings its own BLAS, so the search is repeated once
    it has been imported.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Split a stream into lists of equal length.

    Parameters
    ----------
    items : iterable
        The stream, which is read one batch at a time.
    size : int
        The number of items in a batch.

    Yields
    ------
    list
        The next items. The last batch may be shorter, but is never empty.

    Examples
    --------
    >>> list(batched(range(5), 2))
    [[0, 1], [2, 3], [4]]
    """
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def threaded_map(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """Apply a function to each item on several threads, and give the results in order.

    Closing the generator cancels the calls that have not started.

    Parameters
    ----------
    function : callable
        Takes one item. If it raises, the exception is raised here when that item's turn comes.
    items : iterable
        The stream, which is read only as fast as the results are taken.
    threads : int
        The number of threads.
    ahead : int, optional
        How many items may be worked on beyond the result that is given next. By default this is
        twice the number of threads.

    Yields
    ------
    object
        The function's result for each item.

    Examples
    --------
    >>> list(threaded_map(abs, [-1, 2, -3], threads=2))
    [1, 2, 3]
    """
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

"""Running jobs on a pool of Ray Data actors, each of which holds the model.

Ray schedules the actors, and redoes the work of any that die.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from threadpoolctl import threadpool_limits

from openset.base import progress
from openset.base.errors import OpensetError, cause_of
from openset.base.streams import batched
from openset.executors.cells import from_cell, to_cell
from openset.executors.executor import Job, LocalExecutor, R
from openset.executors.home_folder import HOME_VARIABLES
from openset.executors.pool import Pool, pool_on
from openset.samples.files import is_remote
from openset.samples.packed import PackedImage
from openset.samples.table import Source

# Sources are sent in blocks, and a block is what is done again when a worker dies. A block holds at
# least so many sources for each core of an actor, and grows to keep to about so many blocks.
_LEAST_BLOCK = 32
_MOST_BLOCKS = 20_000
# An autoscaler gets this long to start the first node.
_STARTING_SECONDS = 600


class RayExecutor(LocalExecutor):
    """The executor that sends jobs to a Ray cluster. All else, such as training, stays here.

    Parameters
    ----------
    local : LocalExecutor
        The device, the cache and the cores for the work that stays on this machine.
    device : {"auto", "cpu", "cuda", "mps"}
        The device that the user asked the workers to use.
    home : str or None
        The user's real home folder, if the cluster was started here with a temporary one. The
        workers are given it back. It is None for a cluster that was joined.

    Raises
    ------
    OpensetError
        If the cluster has no node with the device, and starts none in time.
    """

    remote = True

    def __init__(self, local: LocalExecutor, device: str, home: str | None) -> None:
        super().__init__(local.device, local.cache, local.cores, local.free)
        self._home = home
        self._pool = _current_pool(device)
        is_local = home is not None
        # A cluster with no suitable node may yet start one, unless it is local or MPS is wanted.
        self._is_autoscaling = not (_suits(self._pool, device) or is_local or device == "mps")
        if self._is_autoscaling:
            _wait_for_node(device)
            self._pool = _current_pool(device)
        if not _suits(self._pool, device):
            lacking = device if self._pool.actors else "CPU"
            raise OpensetError(
                f"the Ray cluster has no {lacking} to work on; add a node with one, "
                "or change --device"
            )
        self._device = device if self._pool.gpus else "cpu"

    def map(self, job: Job[R], sources: Any, records: Sequence[type]) -> Iterator[R]:
        """Run a job on the cluster, one block of sources at a time, and yield the results in order.

        Raises
        ------
        OpensetError
            If the job raises one on a worker, or if Ray gives up.
        """
        if not sources:
            return
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        block_size = max(_LEAST_BLOCK * self._pool.cores, len(sources) // _MOST_BLOCKS)
        blocks = [
            pa.table({"cell": [_pack_source(source) for source in block]})
            for block in batched(sources, block_size)
        ]
        workers = min(self._pool.actors, len(blocks))
        # Actors that wait for a place are what makes an autoscaler add nodes.
        most_workers = len(blocks) if self._is_autoscaling else workers
        results = ray.data.from_arrow(blocks).map_batches(
            _Worker,
            fn_constructor_args=(
                [ray.put(job)],
                self._device,
                self._pool.cores,
                bool(self.cache),
                self._home,
            ),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(
                min_size=1, max_size=most_workers, initial_size=workers
            ),
            num_cpus=self._pool.cores,
            num_gpus=self._pool.gpus,
        )
        try:
            tables: Any = results.iter_batches(batch_size=None, batch_format="pyarrow")
            with closing(iter(tables)) as stream:
                for table in stream:
                    for cell in table["cell"].to_pylist():
                        record = from_cell(cell, records)
                        if isinstance(record, str):  # a worker sends an OpensetError as its text
                            raise OpensetError(record)
                        yield record
        except ray.exceptions.RayError as error:
            # Ray's message holds the worker's traceback, whose last line names the cause.
            cause = cause_of(ValueError(str(error).strip().splitlines()[-1]))
            raise OpensetError(
                f"Ray gave up: {cause}; check that every machine has this version of openset"
            ) from error


def _current_pool(device: str) -> Pool:
    """Plan the actors that the cluster's live nodes have room for now."""
    all_nodes = ray.nodes()  # type: ignore[no-untyped-call]
    nodes = [node["Resources"] for node in all_nodes if node["Alive"]]
    # Ray also counts Apple's GPU, which CUDA cannot use.
    use_gpus = device in ("auto", "cuda") and sys.platform != "darwin"
    return pool_on(nodes, use_gpus=use_gpus)


def _suits(pool: Pool, device: str) -> bool:
    """Tell whether the pool has actors that can work on this device."""
    return pool.actors > 0 and (pool.gpus > 0 or device in ("auto", "cpu"))


def _wait_for_node(device: str) -> None:
    """Reserve room for one actor, which makes a cluster that scales from zero start a node."""
    bundle = {"CPU": 1.0, "GPU": 1.0} if device == "cuda" else {"CPU": 1.0}
    request = ray.util.placement_group([bundle])
    try:
        with progress.task(f"Waiting for Ray to start a node with a {' and a '.join(bundle)}"):
            request.wait(_STARTING_SECONDS)
    finally:
        ray.util.remove_placement_group(request)


class _Worker:
    """An actor that runs the job on one block of sources after another.

    ``job`` is a list that holds the job's reference in Ray's object store.
    """

    def __init__(self, job: Any, device: str, cores: int, cache: bool, home: str | None) -> None:
        if home:
            os.environ.update(dict.fromkeys(HOME_VARIABLES, home))
        threadpool_limits(cores)
        self._job: Job[object] = ray.get(job[0])
        self._executor = replace(LocalExecutor.on(device, cache=cache), cores=cores)

    def __call__(self, table: Any) -> Any:
        sources = [_unpack_source(cell) for cell in table["cell"].to_pylist()]
        try:
            cells = [to_cell(record) for record in self._job(sources, self._executor)]
        except OpensetError as error:
            cells = [to_cell(str(error))]
        return pa.table({"cell": pa.array(cells, pa.large_binary())})


def _pack_source(source: Source) -> bytes:
    """Pack a source for a worker. Paths are made absolute, as its working folder is another."""
    if isinstance(source, PackedImage):
        return to_cell([source, np.asarray(source.pixels)])
    is_local_path = isinstance(source, str) and not is_remote(source)
    return to_cell(str(Path(source).absolute()) if is_local_path else source)


def _unpack_source(cell: bytes) -> Source:
    """Undo ``_pack_source``, which writes a ``PackedImage`` as a list of its name and pixels."""
    source = from_cell(cell)
    return PackedImage.of(*source) if isinstance(source, list) else source

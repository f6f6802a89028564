"""A pool of Ray Data actors that each hold the model. Ray schedules them, and redoes lost work."""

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
from openset.samples.packed import Packed
from openset.samples.table import Source

_LEAST_BLOCK, _MOST_BLOCKS = 32, 20_000  # a block is what is done again when a worker dies
_STARTING_SECONDS = 600  # that an autoscaler gets to start the first node


class RayExecutor(LocalExecutor):
    """Jobs go to the cluster. Whatever else a workflow does, such as training, stays here."""

    remote = True

    def __init__(self, local: LocalExecutor, device: str, home: str | None) -> None:
        """Workers that were started without a ``home`` folder are given it back."""
        super().__init__(local.device, local.cache, local.cores, local.free)
        self._home = home
        self._pool = _present_pool(device)
        is_local = home is not None
        self._grows = not (_suits(self._pool, device) or is_local or device == "mps")
        if self._grows:
            _wait_for_node(device)
            self._pool = _present_pool(device)
        if not _suits(self._pool, device):
            lacking = device if self._pool.actors else "CPU"
            raise OpensetError(
                f"the Ray cluster has no {lacking} to work on; add a node with one, "
                "or change --device"
            )
        self._device = device if self._pool.gpus else "cpu"

    def map(self, job: Job[R], sources: Any, records: Sequence[type]) -> Iterator[R]:
        if not sources:
            return
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        size = max(_LEAST_BLOCK * self._pool.cores, len(sources) // _MOST_BLOCKS)
        blocks = [pa.table({"cell": [*map(_sent, some)]}) for some in batched(sources, size)]
        workers = min(self._pool.actors, len(blocks))
        most = len(blocks) if self._grows else workers  # actors that wait make an autoscaler act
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
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most, initial_size=workers),
            num_cpus=self._pool.cores,
            num_gpus=self._pool.gpus,
        )
        try:
            tables: Any = results.iter_batches(batch_size=None, batch_format="pyarrow")
            with closing(iter(tables)) as stream:
                for table in stream:
                    for cell in table["cell"].to_pylist():
                        if isinstance(record := from_cell(cell, records), str):
                            raise OpensetError(record)
                        yield record
        except ray.exceptions.RayError as error:
            cause = cause_of(ValueError(str(error).strip().splitlines()[-1]))
            raise OpensetError(
                f"Ray gave up: {cause}; check that every machine has this version of openset"
            ) from error


def _present_pool(device: str) -> Pool:
    known = ray.nodes()  # type: ignore[no-untyped-call]
    nodes = [node["Resources"] for node in known if node["Alive"]]
    use_gpus = device in ("auto", "cuda") and sys.platform != "darwin"  # Ray counts Apple's too
    return pool_on(nodes, use_gpus=use_gpus)


def _suits(pool: Pool, device: str) -> bool:
    return pool.actors > 0 and (pool.gpus > 0 or device in ("auto", "cpu"))


def _wait_for_node(device: str) -> None:
    """Ask for the room of one actor, which makes a cluster that scales from zero start a node."""
    bundle = {"CPU": 1.0, "GPU": 1.0} if device == "cuda" else {"CPU": 1.0}
    request = ray.util.placement_group([bundle])
    try:
        with progress.task(f"Waiting for Ray to start a node with a {' and a '.join(bundle)}"):
            request.wait(_STARTING_SECONDS)
    finally:
        ray.util.remove_placement_group(request)


class _Worker:
    def __init__(self, job: Any, device: str, cores: int, cache: bool, home: str | None) -> None:
        os.environ.update(dict.fromkeys(HOME_VARIABLES, home) if home else {})
        threadpool_limits(cores)
        self._job: Job[object] = ray.get(job[0])
        self._executor = replace(LocalExecutor.on(device, cache=cache), cores=cores)

    def __call__(self, table: Any) -> Any:
        sources = [_received(cell) for cell in table["cell"].to_pylist()]
        try:
            cells = [*map(to_cell, self._job(sources, self._executor))]
        except OpensetError as error:
            cells = [to_cell(str(error))]
        return pa.table({"cell": pa.array(cells, pa.large_binary())})


def _sent(source: Source) -> bytes:
    """Make a path absolute, since workers have another working folder. Pixels go as they are."""
    if isinstance(source, Packed):
        return to_cell([source, np.asarray(source.pixels)])
    local = isinstance(source, str) and not is_remote(source)
    return to_cell(str(Path(source).absolute()) if local else source)


def _received(cell: bytes) -> Source:
    source = from_cell(cell)
    return Packed.of(*source) if isinstance(source, list) else source

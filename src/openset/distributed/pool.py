"""A pool of Ray Data actors that each hold the model. Ray schedules them, and redoes lost work."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from threadpoolctl import threadpool_limits

from openset.base.errors import OpensetError, cause_of
from openset.base.streams import batched
from openset.data.files import is_remote
from openset.data.images import Source
from openset.data.packed import Packed
from openset.distributed.cells import from_cell, to_cell
from openset.encoding.encoder import Encoded, Encoder, Runtime
from openset.model.model import Judged, Model
from openset.model.verdict import Verdict

Fields = dict[str, Any]
Work = Callable[[list[Source], Runtime], Iterable[Fields]]

_LEAST_BLOCK, _MOST_BLOCKS = 32, 20_000  # a block is what is done again when a worker dies
_CORES_FOR_A_GPU = 16


class Pool:
    def __init__(self, device: str, home: str | None) -> None:
        """``home`` is given back to workers that were started without it."""
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        gpus *= device in ("auto", "cuda")
        if not cores or (device in ("cuda", "mps") and not gpus):
            raise OpensetError(f"the Ray cluster has no {device if cores else 'CPU'} to work on")
        self._home, self._workers, self._gpus = home, gpus or cores, min(gpus, 1)
        self._cores = max(1, min(cores // gpus, _CORES_FOR_A_GPU)) if gpus else 1

    def encode(
        self, encoder: Encoder, sources: Iterable[Source], cache: bool, **options: Any
    ) -> Iterator[Encoded]:
        for fields in self._mapped(partial(_encode, encoder, options), [*sources], cache):
            yield Encoded(**fields)

    def answers(
        self, model: Model, sources: Iterable[Source], cache: bool, rate: float
    ) -> Iterator[Judged]:
        sources, light = [*sources], replace(model, thumbnails=[])
        results = self._mapped(partial(_answer, light, rate), sources, cache)
        for fields, source in zip(results, sources, strict=True):
            distances = fields.pop("distances")
            yield Judged(replace(Verdict(**fields), path=str(source)), distances=distances)

    def _mapped(self, work: Work, sources: list[Source], cache: bool) -> Iterator[Fields]:
        """In order."""
        if not sources:
            return
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        size = max(_LEAST_BLOCK * self._cores, len(sources) // _MOST_BLOCKS)
        blocks = [pa.table({"cell": [*map(_sent, some)]}) for some in batched(sources, size)]
        workers = min(self._workers, len(blocks))
        device = "cuda" if self._gpus else "cpu"
        results = ray.data.from_arrow(blocks).map_batches(
            _Worker,
            fn_constructor_args=([ray.put(work)], device, self._cores, cache, self._home),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            num_cpus=self._cores,
            num_gpus=self._gpus,
        )
        try:
            tables: Any = results.iter_batches(batch_size=None, batch_format="pyarrow")
            with closing(iter(tables)) as stream:
                for table in stream:
                    for fields in map(from_cell, table["cell"].to_pylist()):
                        if "refusal" in fields:
                            raise OpensetError(fields["refusal"])
                        yield fields
        except ray.exceptions.RayError as error:
            cause = cause_of(ValueError(str(error).strip().splitlines()[-1]))
            raise OpensetError(
                f"Ray gave up: {cause}; check that every machine has this version of openset"
            ) from error


class _Worker:
    def __init__(self, work: Any, device: str, cores: int, cache: bool, home: str | None) -> None:
        os.environ.update({"HOME": home} if home else {})
        threadpool_limits(cores)
        self._work: Work = ray.get(work[0])
        self._runtime = replace(Runtime.of(device, cache=cache), cores=cores)

    def __call__(self, table: Any) -> Any:
        sources = [_received(cell) for cell in table["cell"].to_pylist()]
        try:
            cells = [*map(to_cell, self._work(sources, self._runtime))]
        except OpensetError as error:
            cells = [to_cell({"refusal": str(error)})]
        return pa.table({"cell": pa.array(cells, pa.large_binary())})


def _encode(
    encoder: Encoder, options: Fields, sources: list[Source], runtime: Runtime
) -> Iterable[Fields]:
    return map(vars, encoder.encode(sources, runtime, **options))


def _answer(model: Model, rate: float, sources: list[Source], runtime: Runtime) -> Iterable[Fields]:
    for judged in model.answers(sources, runtime, rate):
        yield vars(judged.verdict) | {"distances": judged.distances}


def _sent(source: Source) -> bytes:
    """Workers have another working folder. Packed images and frames travel as pixels."""
    assert isinstance(source, str)
    if isinstance(source, Packed):
        return to_cell({"name": source, "pixels": np.asarray(source.pixels)})
    return to_cell({"name": source if is_remote(source) else str(Path(source).absolute())})


def _received(cell: bytes) -> Source:
    fields = from_cell(cell)
    return Packed.of(**fields) if "pixels" in fields else str(fields["name"])

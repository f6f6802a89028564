"""Streaming images through the networks: some threads decode while others run them."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from openset.base.arrays import Array, Floats
from openset.base.errors import UnreadableError
from openset.base.streams import batched, threaded_map, usable_cores
from openset.data.files import fetched_ahead
from openset.data.graphs.matrix import GraphPreprocessing
from openset.data.graphs.reading import read_graph
from openset.data.images import Source, digest_of
from openset.data.kinds import Kind
from openset.data.preprocessing import Preprocessing, thumbnail_of
from openset.data.views import PLAIN, VIEWS
from openset.encoding.cache import Cache, cache_folder
from openset.encoding.network import Network
from openset.encoding.runners import Runners, TorchRunner, resolve_device, runner_type
from openset.encoding.specs import BackboneSpec, TailSpec

_READER_VERSION = 1  # raise it when the same file would be read or resized differently
_READ_FOR_A_GPU = 8  # images that a thread decodes in one go
_LIGHT_BATCH = 32  # without a trunk, handing one image to a thread would cost more than its work


class Cluster(Protocol):
    """Other machines that can do ``Encoder.encode`` and ``Model.answers``."""

    def encode(
        self, encoder: "Encoder", sources: Iterable[Source], cache: bool, **options: Any
    ) -> Iterator["Encoded"]: ...

    def answers(
        self, model: Any, sources: Iterable[Source], cache: bool, rate: float
    ) -> Iterator[Any]: ...


@dataclass(frozen=True)
class Runtime:
    """Where and how to encode and train. None of it is stored in a model."""

    device: str = "cpu"
    cache: Path | None = None
    cores: int = field(default_factory=usable_cores)
    cluster: Cluster | None = None

    @property
    def lanes(self) -> int:
        """How many calls of a runner should be under way at once."""
        return self.cores if self.device == "cpu" else TorchRunner.lanes

    @classmethod
    def of(cls, device: str, *, cache: bool) -> "Runtime":
        return cls(resolve_device(device), cache_folder() if cache else None)


@dataclass
class Encoded:
    """One input's features, or else why it has none."""

    features: Array | None = None
    error: str | None = None
    digest: bytes = b""
    thumbnail: bytes = b""
    patches: Array | None = None  # rows x columns x width; the features are then their mean


@dataclass(frozen=True)
class _Job:
    device: str
    view: str
    cache: Cache | None
    prefix: bytes  # of this encoder's cache keys
    digests: bool
    thumbnails: bool


_Pending = tuple[Encoded, Array | None]  # with its pixels, if the cache did not know it


class Encoder:
    """Preprocessing, then a frozen trunk whose output is cached, then a trained tail.

    Either network may be absent. Without a trunk the tail takes the pixels, or a graph's row.
    """

    def __init__(
        self,
        trunk: Network[BackboneSpec] | None,
        preprocessing: Preprocessing | GraphPreprocessing,
        tail: Network[TailSpec] | None = None,
    ) -> None:
        self.trunk, self.preprocessing, self.tail = trunk, preprocessing, tail
        self._trunk_runners = Runners(trunk) if trunk else None
        self._tail_runners = Runners(tail) if tail else None

    @property
    def backbone(self) -> str | None:
        return self.trunk.spec.name if self.trunk else None

    @property
    def kind(self) -> Kind:
        return "images" if isinstance(self.preprocessing, Preprocessing) else "graphs"

    @property
    def gives_patches(self) -> bool:
        return bool(self.trunk and self.trunk.spec.layers)

    def with_tail(self, tail: Network[TailSpec]) -> "Encoder":
        other = copy.copy(self)
        other.tail, other._tail_runners = tail, Runners(tail)
        return other

    def encode(
        self,
        sources: Iterable[Source],
        runtime: Runtime,
        *,
        view: str = PLAIN,
        digests: bool = False,
        thumbnails: bool = False,
    ) -> Iterator[Encoded]:
        """One result a source, in order, with only a few batches of images in memory."""
        if runtime.cluster:
            options = {"view": view, "digests": digests, "thumbnails": thumbnails}
            yield from runtime.cluster.encode(self, sources, bool(runtime.cache), **options)
            return
        kind, cores = runner_type(runtime.device), runtime.cores
        together = min(kind.batch_size, _READ_FOR_A_GPU) if self.trunk else _LIGHT_BATCH
        with ExitStack() as stack:
            cache, prefix = None, b""
            if runtime.cache and self.trunk and not self.gives_patches:
                name = "activations" if self.trunk.spec.cut else "features"
                cache = stack.enter_context(closing(Cache(runtime.cache, name=name)))
                prefix = self._cache_prefix(self.trunk, runtime.device, view)
            job = _Job(runtime.device, view, cache, prefix, digests or bool(cache), thumbnails)
            at_hand = stack.enter_context(closing(fetched_ahead(sources)))
            read = threaded_map(
                lambda some: [self._read(job, source) for source in some],
                batched(at_hand, together),
                cores,
                ahead=2 * max(cores, kind.batch_size // together),
            )
            pending = chain.from_iterable(stack.enter_context(closing(read)))
            tiles = prod(getattr(self.preprocessing, "tiles", ()))
            batches = batched(pending, max(together, kind.batch_size) // tiles or 1)
            done = threaded_map(partial(self._run, job), batches, runtime.lanes)
            for batch in stack.enter_context(closing(done)):
                yield from batch

    def finish(self, rows: Iterable[Array], runtime: Runtime) -> Iterator[Floats]:
        """The tail's features of rows that have been through all that comes before it."""
        runners, lanes = self._tail_runners, runtime.lanes
        assert runners
        batches = map(np.stack, batched(rows, _LIGHT_BATCH))
        for batch in threaded_map(partial(runners.run, device=runtime.device), batches, lanes):
            yield from batch

    def _cache_prefix(self, trunk: Network[BackboneSpec], device: str, view: str) -> bytes:
        settings = f"{_READER_VERSION} {device} {self.preprocessing.model_dump_json()}"
        settings += "" if view == PLAIN else view
        return hashlib.sha256(trunk.fingerprint + settings.encode()).digest()[:16]

    def _read(self, job: _Job, source: Source | UnreadableError) -> _Pending:
        if isinstance(source, UnreadableError):
            return Encoded(error=str(source)), None
        result, pixels = Encoded(), None
        try:
            if isinstance(self.preprocessing, GraphPreprocessing):
                row = self.preprocessing.row(read_graph(source))
                return Encoded(digest=hashlib.sha256(row.data).digest()), row
            result.digest = digest_of(source) if job.digests else b""
            key = job.prefix + result.digest
            if job.cache and (stored := job.cache.get(key)):
                result.features = np.frombuffer(stored, "<f4")
                if not job.thumbnails:
                    return result, None
                if thumbnail := job.cache.get(key + b"thumbnail"):
                    result.thumbnail = thumbnail
                    return result, None
            image = self.preprocessing.read(source)
            if result.features is None:
                pixels = VIEWS[job.view](self.preprocessing.pixels(image))
            if job.thumbnails:
                result.thumbnail = thumbnail_of(image)
                if job.cache:
                    job.cache.put(key + b"thumbnail", result.thumbnail)
        except UnreadableError as error:
            return Encoded(error=str(error)), None
        return result, pixels

    def _run(self, job: _Job, batch: list[_Pending]) -> list[Encoded]:
        waiting = [(result, pixels) for result, pixels in batch if pixels is not None]
        if self.gives_patches and waiting:
            grids = self._patches([pixels for _, pixels in waiting], job.device)
            for (result, _), grid in zip(waiting, grids, strict=True):
                result.patches = grid.astype(np.float16)
                result.features = result.patches.mean(axis=(0, 1), dtype=np.float32)
        elif waiting:
            rows = np.stack([pixels for _, pixels in waiting])
            rows = self._trunk_runners.run(rows, job.device) if self._trunk_runners else rows
            for (result, _), row in zip(waiting, rows, strict=True):
                result.features = row.reshape(-1)
                if job.cache:
                    job.cache.put(job.prefix + result.digest, row.astype("<f4").tobytes())
        read = [(result, result.features) for result, _ in batch if result.features is not None]
        if self._tail_runners and read:
            rows = self._tail_runners.run(np.stack([row for _, row in read]), job.device)
            for (result, _), row in zip(read, rows, strict=True):
                result.features = row
        return [result for result, _ in batch]

    def _patches(self, images: list[Array], device: str) -> Floats:
        """Each tile goes through the trunk alone, and their grids are joined."""
        assert self.trunk
        assert self._trunk_runners
        size = self.trunk.spec.size
        rows, columns = (length // size for length in images[0].shape[:2])
        tiles = np.stack(images).reshape(-1, size, columns, size, 3).swapaxes(1, 2)
        grids = self._trunk_runners.run(tiles.reshape(-1, size, size, 3), device)
        joined = grids.reshape(-1, columns, *grids.shape[1:]).swapaxes(1, 2)
        return joined.reshape(len(images), rows * grids.shape[1], -1, grids.shape[3])

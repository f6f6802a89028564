"""Streaming images through a network: some threads decode while others run it."""

import hashlib
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from openset.base.arrays import Floats, Pixels
from openset.base.errors import OpensetError, UnreadableError, cause_of
from openset.base.streams import batched, threaded_map, usable_cores
from openset.data.images import Source, digest_of
from openset.data.preprocessing import Preprocessing, thumbnail_of
from openset.encoding.cache import FeatureCache, cache_folder
from openset.encoding.network import Network
from openset.encoding.runners import Runner, resolve_device, runner_type, start_runner

_READER_VERSION = 1  # raise it when the same file would be read or resized differently
_STARTING = threading.Lock()


@dataclass(frozen=True)
class Runtime:
    """Where and how to encode. None of it is stored in a model."""

    device: str = "cpu"
    cache: Path | None = None

    @classmethod
    def of(cls, device: str, *, cache: bool) -> "Runtime":
        return cls(resolve_device(device), cache_folder() if cache else None)


@dataclass
class Encoded:
    """One input's features, or else why it has none."""

    features: Floats | None = None
    error: str | None = None
    digest: bytes = b""
    thumbnail: bytes = b""


@dataclass(frozen=True)
class _Job:
    cache: FeatureCache | None
    prefix: bytes  # of this encoder's cache keys
    digests: bool
    thumbnails: bool


class Encoder:
    def __init__(self, network: Network, preprocessing: Preprocessing) -> None:
        self.network = network
        self.preprocessing = preprocessing
        self._runners: dict[str, Runner] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Running sessions stay behind when scikit-learn copies an estimator."""
        return {**vars(self), "_runners": {}}

    def encode(
        self,
        sources: Iterable[Source],
        runtime: Runtime,
        *,
        digests: bool = False,
        thumbnails: bool = False,
    ) -> Iterator[Encoded]:
        """One result a source, in order, with only a few batches of images in memory."""
        kind, cores = runner_type(runtime.device), usable_cores()
        with ExitStack() as stack:
            cache, prefix = None, b""
            if runtime.cache:
                cache = stack.enter_context(closing(FeatureCache(runtime.cache)))
                prefix = self._cache_prefix(runtime.device)
            job = _Job(cache, prefix, digests or cache is not None, thumbnails)
            ahead = 2 * max(cores, kind.batch_size)
            read = threaded_map(partial(self._read, job), sources, cores, ahead)
            batches = batched(stack.enter_context(closing(read)), kind.batch_size)
            done = threaded_map(partial(self._run, job, runtime.device), batches, kind.lanes)
            for batch in stack.enter_context(closing(done)):
                yield from batch

    def _cache_prefix(self, device: str) -> bytes:
        settings = f"{_READER_VERSION} {device} {self.preprocessing.model_dump_json()}"
        return hashlib.sha256(self.network.fingerprint + settings.encode()).digest()[:16]

    def _read(self, job: _Job, source: Source) -> tuple[Encoded, Pixels | None]:
        """What the cache knows of a source, and its pixels if the network must run."""
        result, pixels = Encoded(), None
        try:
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
                pixels = self.preprocessing.pixels(image)
            if job.thumbnails:
                result.thumbnail = thumbnail_of(image)
                if job.cache:
                    job.cache.put(key + b"thumbnail", result.thumbnail)
        except UnreadableError as error:
            return Encoded(error=str(error)), None
        return result, pixels

    def _run(
        self, job: _Job, device: str, batch: list[tuple[Encoded, Pixels | None]]
    ) -> list[Encoded]:
        if waiting := [(result, pixels) for result, pixels in batch if pixels is not None]:
            rows = self._features(np.stack([pixels for _, pixels in waiting]), device)
            for (result, _), row in zip(waiting, rows, strict=True):
                result.features = row
                if job.cache:
                    job.cache.put(job.prefix + result.digest, row.astype("<f4").tobytes())
        return [result for result, _ in batch]

    def _features(self, images: Pixels, device: str) -> Floats:
        try:
            with _STARTING:  # on first need: a run served by the cache starts no runner
                if device not in self._runners:
                    self._runners[device] = start_runner(self.network, device)
            # A copy, since ONNX Runtime's own result keeps a far larger block alive.
            features = np.array(self._runners[device].run(images))
            if not np.isfinite(features).all():
                raise ValueError("its features are not finite")
        except Exception as error:  # neither runtime has a common error type
            remedy = "fit the model again" if device == "cpu" else "use --device cpu"
            raise OpensetError(
                f"cannot run {self.network.spec.name} on {device}: {cause_of(error)}; {remedy}"
            ) from error
        return features

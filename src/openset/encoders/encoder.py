"""Streaming samples through the networks: some threads read while others run them."""

import copy
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from openset.base import progress
from openset.base.arrays import Array, Floats
from openset.base.cache import Cache
from openset.base.errors import OpensetError, UnreadableError, counted, listed, warn
from openset.base.graph_builder import GraphBuilder
from openset.base.rows import RowStore, stacked
from openset.base.streams import batched, threaded_map
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec, TailSpec
from openset.encoders.runners import Runners, runner_type
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.modalities.views import PLAIN, VIEWS
from openset.samples.files import fetched_ahead
from openset.samples.outputs import EMBEDDING, Output
from openset.samples.table import Samples, Source, short_digest
from openset.samples.tabular.rows import without_bad_rows

_READER_VERSION = 2  # raise it when the same file would be read or resized differently
_READ_FOR_A_GPU = 8  # images that a thread decodes in one go
_LIGHT_BATCH = 32  # without a trunk, handing one sample to a thread would cost more than its work


@dataclass
class Encoded:
    """One sample's outputs by name, or else the reason why it has none."""

    outputs: dict[str, Array] = field(default_factory=dict)
    error: str | None = None
    digest: bytes = b""
    thumbnail: bytes = b""
    size: tuple[int, ...] = ()  # the width and height of a picture that has been read


@dataclass(frozen=True)
class TrainingLog:
    """What the figures and the messages show of a training run. A model file does not keep it."""

    losses: dict[str, dict[str, Floats]]  # by stage and name, one value a step
    earlier: dict[str, "Encoder"] = field(default_factory=dict)  # as it was, by stage
    head: tuple[Floats, Floats] | None = None  # weights and biases that were trained with it
    reference: Sequence[Source] = ()
    reconstructions: Floats | None = None  # (samples, views, input and output, side, side, colours)
    notes: Sequence[str] = ()
    rehearsal: tuple[Floats, ...] = ()  # in a trial: novelty of known rows, and of hidden classes


@dataclass(frozen=True)
class _Pass:
    """One call of ``encode``."""

    view: str
    digests: bool
    thumbnails: bool
    caches_pictures: bool
    device: str = "cpu"
    cache: Cache | None = None
    prefix: bytes = b""  # of this encoder's cache keys


_Pending = tuple[Encoded, Array | None]  # with its row, if the cache did not know it


class Encoder:
    """A modality's preprocessing, then a frozen trunk whose output is cached, then a trained tail.

    Either network may be absent. Without both, a sample's row is its embedding.
    """

    outputs: tuple[str, ...] = (EMBEDDING,)

    def __init__(
        self,
        modality: Modality,
        trunk: Network[BackboneSpec] | None = None,
        tail: Network[TailSpec] | None = None,
    ) -> None:
        self.modality, self.trunk, self.tail = modality, trunk, tail
        self.log: TrainingLog | None = None
        self._trunk_runners = Runners(trunk) if trunk else None
        self._tail_runners = Runners(tail) if tail else None

    def with_modality(self, modality: Modality) -> Self:
        other = copy.copy(self)
        other.modality = modality
        return other

    def with_tail(self, tail: Network[TailSpec], log: TrainingLog | None = None) -> Self:
        other = copy.copy(self)
        other.tail, other._tail_runners, other.log = tail, Runners(tail), log
        return other

    def with_log(self, log: TrainingLog) -> Self:
        other = copy.copy(self)
        other.log = log
        return other

    @property
    def is_trained(self) -> bool:
        """Whether it has learned from samples, which then cannot calibrate a model."""
        return bool(self.tail or (self.trunk and self.trunk.spec.tuned))

    @property
    def tuned_share(self) -> float:
        """The weight of its tuned features in a score, which is 0 if it has none."""
        return self.trunk.spec.mix if self.trunk else 0.0

    def network_words(self) -> str | None:
        if not self.trunk:
            return "a small network" if self.tail else None
        words = self.trunk.spec.name + " with a trained tail" * bool(self.tail)
        words += " with tuned last blocks" * bool(self.trunk.spec.tuned)
        return words + " in int8" * (self.trunk.spec.precision == "int8")

    def check_storable(self) -> None:
        """Refuse an encoder that a model file or an export cannot hold."""

    def encode(
        self,
        sources: Iterable[Source],
        executor: Executor,
        *,
        view: str = PLAIN,
        digests: bool = False,
        thumbnails: bool = False,
    ) -> Iterator[Encoded]:
        """Give one result a source, in order, with only a few batches in memory."""
        if self.modality.ready:
            return map(self._as_it_is, sources)
        job = partial(self._encode_here, _Pass(view, digests, thumbnails, executor.caches_pictures))
        return executor.map(job, sources, [Encoded])

    def completed(self, samples: Samples) -> Samples:
        """Add any other outputs to a table whose rows are embeddings already."""
        return samples

    def _as_it_is(self, source: Source) -> Encoded:
        try:
            return Encoded({EMBEDDING: self.modality.load(source)})
        except UnreadableError as error:
            return Encoded(error=str(error))

    def run_tail(self, rows: Iterable[Array], executor: Executor) -> Iterator[Floats]:
        """Finish encoding rows that have been through all that comes before the tail."""
        assert self._tail_runners
        run = partial(self._tail_runners.run, device=executor.device)
        for batch in threaded_map(run, map(np.stack, batched(rows, _LIGHT_BATCH)), executor.lanes):
            yield from batch

    def to_onnx(self, g: GraphBuilder, image: str) -> dict[str, str]:
        """Write the way from one sample to its outputs, in an ONNX graph."""
        if self.modality.ready:
            return {EMBEDDING: self.modality.to_onnx(g, image)}
        side = self.modality.side  # stated, or the runtime infers a wrong shape after padding
        rows = g.Reshape(self.modality.to_onnx(g, image), [1, side, side, 3])
        rows = self.trunk.to_onnx(g, rows) if self.trunk else rows
        rows = self.tail.to_onnx(g, g.Flatten(rows)) if self.tail else rows
        return {EMBEDDING: g.Reshape(rows, [-1])}

    def _encode_here(
        self, job: _Pass, sources: Iterable[Source], executor: Executor
    ) -> Iterator[Encoded]:
        batch_size, cores = runner_type(executor.device).batch_size, executor.cores
        together = min(batch_size, _READ_FOR_A_GPU) if self.trunk else _LIGHT_BATCH
        job = replace(job, device=executor.device)
        with ExitStack() as stack:
            # Activations say what lies at each place, so a picture can be rebuilt from them.
            spatial = self.trunk and (self.trunk.spec.cut or self.trunk.spec.layers)
            if executor.cache and self.trunk and (job.caches_pictures or not spatial):
                name = "activations" if spatial else "features"
                cache = stack.enter_context(closing(Cache(executor.cache, name=name)))
                settings = f"{_READER_VERSION} {job.device} {self.modality.model_dump_json()}"
                settings += "" if job.view == PLAIN else job.view
                prefix = hashlib.sha256(self.trunk.fingerprint + settings.encode()).digest()[:16]
                job = replace(job, digests=True, cache=cache, prefix=prefix)
            at_hand = stack.enter_context(closing(fetched_ahead(sources)))
            read = threaded_map(
                lambda some: [self._read(job, source) for source in some],
                batched(at_hand, together),
                cores,
                ahead=2 * max(cores, batch_size // together),
            )
            pending = chain.from_iterable(stack.enter_context(closing(read)))
            batches = batched(
                pending, max(together, batch_size) // math.prod(self.modality.tiling) or 1
            )
            done = threaded_map(partial(self._run, job), batches, executor.lanes)
            for batch in stack.enter_context(closing(done)):
                yield from batch

    def _read(self, job: _Pass, source: Source) -> _Pending:
        if isinstance(source, UnreadableError):
            return Encoded(error=str(source)), None
        modality, result, row = self.modality, Encoded(), None
        try:
            result.digest = modality.digest(source) if job.digests else b""
            key = job.prefix + result.digest
            if job.cache and result.digest and (stored := job.cache.get(key)):
                self._unpack(stored, result)
                result.thumbnail = (job.thumbnails and job.cache.get(key + b"thumbnail")) or b""
                if result.thumbnail or not job.thumbnails:
                    return result, None
            loaded = modality.load(source)
            if not result.outputs:
                row, result.size = modality.row(loaded), modality.size_of(loaded)
                row = row if job.view == PLAIN else VIEWS[job.view](row)
                if job.digests and not result.digest:
                    result.digest = hashlib.sha256(row.tobytes()).digest()
            if job.thumbnails:
                result.thumbnail = modality.thumbnail(loaded)
                if job.cache and job.caches_pictures:
                    job.cache.put(key + b"thumbnail", result.thumbnail)
        except UnreadableError as error:
            return Encoded(error=str(error)), None
        return result, row

    def _run(self, job: _Pass, batch: list[_Pending]) -> list[Encoded]:
        if waiting := [(result, row) for result, row in batch if row is not None]:
            fresh = self._run_trunk(np.stack([row for _, row in waiting]), job.device)
            for (result, _), outputs in zip(waiting, fresh, strict=True):
                result.outputs = outputs
                if job.cache:
                    job.cache.put(job.prefix + result.digest, self._packed(result))
        read = [result.outputs for result, _ in batch if result.outputs]
        if self._tail_runners and read:
            rows = self._tail_runners.run(np.stack([each[EMBEDDING] for each in read]), job.device)
            for outputs, embedding in zip(read, rows, strict=True):
                outputs[EMBEDDING] = embedding
        return [result for result, _ in batch]

    def _run_trunk(self, rows: Array, device: str) -> list[dict[str, Array]]:
        rows = self._trunk_runners.run(rows, device) if self._trunk_runners else rows
        return [{EMBEDDING: row.reshape(-1)} for row in rows]

    def _packed(self, result: Encoded) -> bytes:
        """Give what the cache keeps of the trunk's outputs."""
        return result.outputs[EMBEDDING].astype("<f4").tobytes()

    def _unpack(self, stored: bytes, result: Encoded) -> None:
        result.outputs[EMBEDDING] = np.frombuffer(stored, "<f4")


def warn_of_unreadable(samples: Samples, noun: str) -> None:
    """Name what ``encode`` dropped from a table that only helps a fit, and is not reported."""
    if lost := [f"{name} ({why})" for name, why in samples.left_out.unreadable.items()]:
        warn(f"left out {counted(len(lost), f'unreadable {noun}')}: {listed(lost, 2)}")


def embeddings_in_view(
    samples: Samples, encoder: Encoder, view: str, executor: Executor
) -> Iterator[Array]:
    """Encode another view of rows that have been read once already."""
    stream = encoder.encode(samples.sources, executor, view=view)
    doing = "Encoding" if view == PLAIN else f"Encoding the view {view}"
    for encoded in progress.track(stream, doing, len(samples)):
        if encoded.error:
            raise OpensetError(f"a file changed during the fit ({encoded.error}); fit again")
        yield encoded.outputs[EMBEDDING]


def encode(
    samples: Samples,
    encoder: Encoder,
    executor: Executor,
    *,
    thumbnails: bool = False,
    words: str | None = None,
) -> Samples:
    """Add the encoder's outputs to a table that has none, and drop the unreadable rows."""
    if samples.outputs:
        return encoder.completed(without_bad_rows(samples))
    stores = {name: RowStore() for name in encoder.outputs if name != EMBEDDING}
    rows, digests, pictures, unreadable = [], [], [], {}

    def embeddings() -> Iterator[Array]:
        stream = encoder.encode(samples.sources, executor, digests=True, thumbnails=thumbnails)
        doing = words or ("Encoding" if encoder.trunk else "Reading")
        for row, encoded in enumerate(progress.track(stream, doing, len(samples))):
            if encoded.error:
                unreadable[samples.ids[row]] = encoded.error
                continue
            rows.append(row)
            digests.append(short_digest(encoded.digest))
            pictures.append(encoded.thumbnail)
            for name, store in stores.items():
                store.append(encoded.outputs[name])
            yield encoded.outputs[EMBEDDING]

    columns = {EMBEDDING: Output.of(stacked(embeddings()))}
    return replace(
        samples[np.array(rows, int)].leaving_out(unreadable=unreadable),
        outputs=columns | {name: Output.of(store) for name, store in stores.items()},
        digests=np.array(digests, np.int64),
        thumbnails=pictures if any(pictures) else (),
    )

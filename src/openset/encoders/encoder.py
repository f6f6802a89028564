"""The encoder, which streams samples through preprocessing, a frozen trunk and a trained tail.

Some threads read and decode samples while others run the networks, so that only a few batches are
in memory at a time. The trunk's outputs are cached by the content of each sample.
"""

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

from openset.base.arrays import Array, Floats
from openset.base.cache import Cache
from openset.base.errors import UnreadableError
from openset.base.graph_builder import GraphBuilder
from openset.base.streams import batched, threaded_map
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec, TailSpec
from openset.encoders.runners import Runners, runner_type
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.modalities.views import PLAIN, VIEWS
from openset.samples.files import prefetch_remote
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Samples, Source

# This is part of each cache key. Raise it when the same file would be read or resized differently.
_READER_VERSION = 2
# When a GPU runs the trunk, each reading thread decodes this many images in one go.
_IMAGES_A_READ_FOR_A_GPU = 8
# Without a trunk, handing a single sample to a thread would cost more than encoding it.
_BATCH_WITHOUT_TRUNK = 32


@dataclass
class Encoded:
    """What an encoder made of one sample, or the reason why it made nothing.

    Attributes
    ----------
    outputs : dict of str to ndarray
        The sample's embedding and any further outputs, by name. It is empty if there is an error.
    error : str or None
        Why the sample could not be read, or None if it could.
    digest : bytes
        A hash of the sample's content. It is empty if none was computed.
    thumbnail : bytes
        A small JPEG of the sample. It is empty if none was made.
    size : tuple of int
        The width and the height of the original picture. It is empty for other kinds of sample, and
        may be empty if the outputs came from the cache.
    """

    outputs: dict[str, Array] = field(default_factory=dict)
    error: str | None = None
    digest: bytes = b""
    thumbnail: bytes = b""
    size: tuple[int, ...] = ()


@dataclass(frozen=True)
class TrainingLog:
    """What the figures and the messages show of a training run. A model file does not keep it.

    Attributes
    ----------
    losses : dict of str to dict of str to ndarray of shape (n_steps,)
        The value of each loss at each step, by the stage of training and then by the loss's name.
    earlier : dict of str to Encoder
        The encoder as it was at earlier stages, such as "frozen" or "pre-trained".
    head : tuple of two ndarrays, or None
        The weights, of shape (n_features, n_classes), and the biases of a linear classifier that
        was trained together with the encoder.
    reference : sequence of Source
        The pictures of unrelated things that DOC used as its reference set.
    reconstructions : ndarray of shape (n_samples, n_views, 2, side, side, n_colours), or None
        A few of an autoencoder's inputs, each paired with the decoder's output.
    notes : sequence of str
        Sentences that tell the user how the training went.
    rehearsal : tuple of ndarray
        The novelty scores from a trial run of tuning: first those of known samples, and then those
        of the classes that were hidden from it. It is empty if there was no trial.
    """

    losses: dict[str, dict[str, Floats]]
    earlier: dict[str, "Encoder"] = field(default_factory=dict)
    head: tuple[Floats, Floats] | None = None
    reference: Sequence[Source] = ()
    reconstructions: Floats | None = None
    notes: Sequence[str] = ()
    rehearsal: tuple[Floats, ...] = ()


@dataclass(frozen=True)
class _EncodingJob:
    """The settings of one call of ``Encoder.encode``, which every thread is handed.

    ``prefix`` starts each cache key. It stands for the trunk, the preprocessing, the device and the
    view. ``caches_pictures`` is the caller's executor's, and travels here because a Ray worker has
    an executor of its own.
    """

    view: str
    digests: bool
    thumbnails: bool
    caches_pictures: bool
    device: str = "cpu"
    cache: Cache | None = None
    prefix: bytes = b""


# A sample's result so far, and the preprocessed row that the trunk has yet to encode. The row is
# None if the cache held the outputs, or if the sample could not be read.
_Pending = tuple[Encoded, Array | None]


class Encoder:
    """A modality's preprocessing, then a frozen trunk whose output is cached, then a trained tail.

    Either network may be absent. If both are, a sample's preprocessed row is its embedding.

    Parameters
    ----------
    modality : Modality
        The fitted preprocessing, which reads a sample into an array.
    trunk : Network, optional
        A pretrained backbone, or its first layers.
    tail : Network, optional
        A network that was trained on the user's samples. It takes the trunk's flattened output.

    Attributes
    ----------
    outputs : tuple of str
        The names of the arrays that the encoder gives for each sample.
    log : TrainingLog or None
        The record of the training run, if the encoder was trained in this process.
    """

    outputs: tuple[str, ...] = (EMBEDDING,)

    def __init__(
        self,
        modality: Modality,
        trunk: Network[BackboneSpec] | None = None,
        tail: Network[TailSpec] | None = None,
    ) -> None:
        self.modality = modality
        self.trunk = trunk
        self.tail = tail
        self.log: TrainingLog | None = None
        self._trunk_runners = Runners(trunk) if trunk else None
        self._tail_runners = Runners(tail) if tail else None

    def with_modality(self, modality: Modality) -> Self:
        """Copy the encoder, with other preprocessing.

        Parameters
        ----------
        modality : Modality
            The preprocessing that the copy reads samples with.

        Returns
        -------
        Encoder
            The copy, which shares this encoder's networks.
        """
        other = copy.copy(self)
        other.modality = modality
        return other

    def with_tail(self, tail: Network[TailSpec], log: TrainingLog | None = None) -> Self:
        """Copy the encoder, with a newly trained tail.

        Parameters
        ----------
        tail : Network
            The network that takes the trunk's output. It replaces any tail that the encoder has.
        log : TrainingLog, optional
            The record of the tail's training. It replaces any earlier record.

        Returns
        -------
        Encoder
            The copy, which shares this encoder's trunk.
        """
        other = copy.copy(self)
        other.tail = tail
        other._tail_runners = Runners(tail)
        other.log = log
        return other

    def with_log(self, log: TrainingLog) -> Self:
        """Copy the encoder, with the record of a training run.

        Parameters
        ----------
        log : TrainingLog
            The losses and notes for the figures and the messages of this fit.

        Returns
        -------
        Encoder
            The copy, which encodes exactly as this encoder does.
        """
        other = copy.copy(self)
        other.log = log
        return other

    @property
    def is_trained(self) -> bool:
        """Whether the encoder has learned from samples, which then cannot calibrate a model."""
        return bool(self.tail or (self.trunk and self.trunk.spec.tuned))

    @property
    def tuned_share(self) -> float:
        """The weight of the tuned features in a novelty score, or 0 if there are none."""
        return self.trunk.spec.mix if self.trunk else 0.0

    def network_words(self) -> str | None:
        """Name the encoder's networks for a message. ``Modality.describe`` completes the phrase.

        Returns
        -------
        str or None
            A phrase such as "dinov2-small in int8", or None if the encoder has no network.
        """
        if not self.trunk:
            return "a small network" if self.tail else None
        words = self.trunk.spec.name
        if self.tail:
            words += " with a trained tail"
        if self.trunk.spec.tuned:
            words += " with tuned last blocks"
        if self.trunk.spec.precision == "int8":
            words += " in int8"
        return words

    def check_storable(self) -> None:
        """Check that a model file or an export can hold this encoder, as they can a plain one.

        Raises
        ------
        OpensetError
            In a subclass, if the encoder rests on Python code, which no file of openset's holds.
        """

    def encode(
        self,
        sources: Iterable[Source],
        executor: Executor,
        *,
        view: str = PLAIN,
        digests: bool = False,
        thumbnails: bool = False,
    ) -> Iterator[Encoded]:
        """Encode samples as a stream, with only a few batches in memory at a time.

        Parameters
        ----------
        sources : iterable of Source
            The samples, as paths or as objects in memory.
        executor : Executor
            Where the work runs, and which cache it uses.
        view : str, default=PLAIN
            A key of ``VIEWS``, which names a change to make to each picture first, such as a turn.
        digests : bool, default=False
            Whether each result must hold a hash of the sample's content.
        thumbnails : bool, default=False
            Whether each result should hold a thumbnail, where the modality makes them.

        Yields
        ------
        Encoded
            One result for each source, in order. An unreadable sample gives a result with an
            ``error``.

        Raises
        ------
        OpensetError
            If a network cannot run, or gives features that are not finite.
        """
        if self.modality.ready:
            return map(self._load_embedding, sources)
        job = _EncodingJob(view, digests, thumbnails, executor.caches_pictures)
        return executor.map(partial(self._encode_locally, job), sources, [Encoded])

    def complete_outputs(self, samples: Samples) -> Samples:
        """Add the encoder's further outputs, if it has any, to a table that came with embeddings.

        Parameters
        ----------
        samples : Samples
            A table whose rows are numbers already, so that no file is read.

        Returns
        -------
        Samples
            The table with all of ``outputs``. A plain encoder has nothing to add.
        """
        return samples

    def _load_embedding(self, source: Source) -> Encoded:
        """Take a sample that is a row of numbers already as its own embedding."""
        try:
            return Encoded({EMBEDDING: self.modality.load(source)})
        except UnreadableError as error:
            return Encoded(error=str(error))

    def run_tail(self, rows: Iterable[Array], executor: Executor) -> Iterator[Floats]:
        """Run the tail alone, on samples that were encoded before the tail was trained.

        The encoder must have a tail.

        Parameters
        ----------
        rows : iterable of ndarray of shape (n_inputs,)
            Each sample's output from the trunk, or its preprocessed row if there is no trunk.
        executor : Executor
            It gives the device, and the number of batches that run at once.

        Yields
        ------
        ndarray of shape (n_features,)
            Each sample's embedding, in order.
        """
        assert self._tail_runners
        run = partial(self._tail_runners.run, device=executor.device)
        batches = map(np.stack, batched(rows, _BATCH_WITHOUT_TRUNK))
        for batch in threaded_map(run, batches, executor.lanes):
            yield from batch

    def to_onnx(self, g: GraphBuilder, image: str) -> dict[str, str]:
        """Write the steps from one sample to its outputs into an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph that is being written.
        image : str
            The name of the tensor that holds one raw sample: a picture's bytes, or a table's row.

        Returns
        -------
        dict of str to str
            The name of the tensor that holds each of the encoder's outputs, with no batch axis.
        """
        if self.modality.ready:
            return {EMBEDDING: self.modality.to_onnx(g, image)}
        # The shape is stated outright, because ONNX Runtime infers a wrong one after padding.
        side = self.modality.side
        rows = g.Reshape(self.modality.to_onnx(g, image), [1, side, side, 3])
        rows = self.trunk.to_onnx(g, rows) if self.trunk else rows
        rows = self.tail.to_onnx(g, g.Flatten(rows)) if self.tail else rows
        return {EMBEDDING: g.Reshape(rows, [-1])}

    def _encode_locally(
        self, job: _EncodingJob, sources: Iterable[Source], executor: Executor
    ) -> Iterator[Encoded]:
        """Encode on this machine: some threads read samples while others run the networks."""
        batch_size = runner_type(executor.device).batch_size
        cores = executor.cores
        read_size = (
            min(batch_size, _IMAGES_A_READ_FOR_A_GPU) if self.trunk else _BATCH_WITHOUT_TRUNK
        )
        job = replace(job, device=executor.device)
        with ExitStack() as stack:
            job = self._with_cache(job, executor, stack)
            fetched = stack.enter_context(closing(prefetch_remote(sources)))
            read = threaded_map(
                lambda chunk: [self._read(job, source) for source in chunk],
                batched(fetched, read_size),
                cores,
                ahead=2 * max(cores, batch_size // read_size),
            )
            pending = chain.from_iterable(stack.enter_context(closing(read)))
            # The runner's batch size counts tiles, so a batch holds fewer pictures if each has
            # several.
            tile_count = math.prod(self.modality.tiling)
            batches = batched(pending, max(read_size, batch_size) // tile_count or 1)
            encoded = threaded_map(partial(self._run, job), batches, executor.lanes)
            for batch in stack.enter_context(closing(encoded)):
                yield from batch

    def _with_cache(self, job: _EncodingJob, executor: Executor, stack: ExitStack) -> _EncodingJob:
        """Open the cache for the job, if the trunk's outputs may be cached. ``stack`` closes it."""
        if not (executor.cache and self.trunk):
            return job
        # Activations say what lies at each place, so a picture can be rebuilt from them.
        is_spatial = bool(self.trunk.spec.cut or self.trunk.spec.layers)
        if is_spatial and not job.caches_pictures:
            return job
        name = "activations" if is_spatial else "features"
        cache = stack.enter_context(closing(Cache(executor.cache, name=name)))
        settings = f"{_READER_VERSION} {job.device} {self.modality.model_dump_json()}"
        if job.view != PLAIN:
            settings += job.view
        prefix = hashlib.sha256(self.trunk.fingerprint + settings.encode()).digest()[:16]
        return replace(job, digests=True, cache=cache, prefix=prefix)

    def _read(self, job: _EncodingJob, source: Source) -> _Pending:
        """Take a sample's outputs from the cache, or else read and preprocess it for the trunk."""
        if isinstance(source, UnreadableError):
            return Encoded(error=str(source)), None
        modality = self.modality
        result = Encoded()
        row = None
        try:
            result.digest = modality.digest(source) if job.digests else b""
            key = job.prefix + result.digest
            if job.cache and result.digest and (stored := job.cache.get(key)):
                self._unpack(stored, result)
                if job.thumbnails:
                    result.thumbnail = job.cache.get(key + b"thumbnail") or b""
                if result.thumbnail or not job.thumbnails:
                    return result, None
            # The cache lacks the outputs, or holds them but lacks the thumbnail that is wanted.
            loaded = modality.load(source)
            if not result.outputs:
                row = modality.row(loaded)
                result.size = modality.size_of(loaded)
                row = row if job.view == PLAIN else VIEWS[job.view](row)
                # A modality that cannot digest a source leaves that to be done on the row.
                if job.digests and not result.digest:
                    result.digest = hashlib.sha256(row.tobytes()).digest()
            if job.thumbnails:
                result.thumbnail = modality.thumbnail(loaded)
                if job.cache and job.caches_pictures:
                    job.cache.put(key + b"thumbnail", result.thumbnail)
        except UnreadableError as error:
            return Encoded(error=str(error)), None
        return result, row

    def _run(self, job: _EncodingJob, batch: list[_Pending]) -> list[Encoded]:
        """Run the trunk on the samples that the cache lacked, and then the tail on all of them."""
        if waiting := [(result, row) for result, row in batch if row is not None]:
            trunk_outputs = self._run_trunk(np.stack([row for _, row in waiting]), job.device)
            for (result, _), outputs in zip(waiting, trunk_outputs, strict=True):
                result.outputs = outputs
                if job.cache:
                    job.cache.put(job.prefix + result.digest, self._pack(result))
        readable = [result.outputs for result, _ in batch if result.outputs]
        if self._tail_runners and readable:
            rows = self._tail_runners.run(
                np.stack([each[EMBEDDING] for each in readable]), job.device
            )
            for outputs, embedding in zip(readable, rows, strict=True):
                outputs[EMBEDDING] = embedding
        return [result for result, _ in batch]

    def _run_trunk(self, rows: Array, device: str) -> list[dict[str, Array]]:
        """Run any trunk on a batch of preprocessed rows, and name each sample's outputs."""
        rows = self._trunk_runners.run(rows, device) if self._trunk_runners else rows
        return [{EMBEDDING: row.reshape(-1)} for row in rows]

    def _pack(self, result: Encoded) -> bytes:
        """Turn the trunk's outputs for one sample into the bytes that the cache keeps."""
        return result.outputs[EMBEDDING].astype("<f4").tobytes()

    def _unpack(self, stored: bytes, result: Encoded) -> None:
        """Fill in a result from the bytes that ``_pack`` made."""
        result.outputs[EMBEDDING] = np.frombuffer(stored, "<f4")

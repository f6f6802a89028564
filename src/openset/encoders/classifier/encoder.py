"""The encoder that adds a classifier's logits, and perhaps its features, to the usual outputs."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import tee
from typing import Self

import numpy as np

from openset.base.arrays import Array, Floats
from openset.base.errors import UnreadableError
from openset.base.graph_builder import GraphBuilder
from openset.base.streams import batched, threaded_map
from openset.encoders.classifier.classifier import Classifier, ClassifierSpec
from openset.encoders.encoder import Encoded, Encoder
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.modalities.views import PLAIN
from openset.samples.outputs import EMBEDDING, LAST_FEATURES, LOGITS, Output
from openset.samples.table import Samples, Source

_ROWS_AT_ONCE = 256


class GuardEncoder(Encoder):
    """An encoder that runs a user's classifier beside another encoder.

    The classifier gets each sample as its own preprocessing prepares it, whatever the inner encoder
    does with the sample. Its logits are added to the outputs. Its last features are added too, at
    unit length, if it was not trained on the model's samples. ``encode`` ignores ``view``.

    Parameters
    ----------
    inner : Encoder
        The encoder that gives the embedding, and any other outputs that a scorer needs.
    classifier : Classifier
        The classifier that is guarded.
    """

    def __init__(self, inner: Encoder, classifier: Classifier) -> None:
        super().__init__(inner.modality, inner.trunk, inner.tail)
        self.inner = inner
        self.classifier = classifier
        self.outputs = (*inner.outputs, LOGITS)
        if classifier.spec.held_out:
            self.outputs += (LAST_FEATURES,)

    def with_modality(self, modality: Modality) -> Self:
        return type(self)(self.inner.with_modality(modality), self.classifier)

    def network_words(self) -> str | None:
        return self.inner.network_words()

    def check_storable(self) -> None:
        self.inner.check_storable()
        self.classifier.network()  # this raises if the classifier cannot be converted to ONNX

    def encode(
        self,
        sources: Iterable[Source],
        executor: Executor,
        *,
        view: str = PLAIN,
        digests: bool = False,
        thumbnails: bool = False,
    ) -> Iterator[Encoded]:
        for_inner, for_classifier = tee(sources)
        encoded = self.inner.encode(for_inner, executor, digests=digests, thumbnails=thumbnails)
        # A table's rows are classified in batches, and pictures one by one.
        batch_size = _ROWS_AT_ONCE if self.modality.ready else 1
        batches = batched(zip(encoded, for_classifier, strict=True), batch_size)
        with closing(threaded_map(self._classify, batches, executor.cores)) as classified:
            for batch in classified:
                yield from batch

    def complete_outputs(self, samples: Samples) -> Samples:
        if LOGITS in samples.outputs or not len(samples):
            return samples
        outputs = self._outputs_for(samples.embeddings[:, self.classifier.spec.columns])
        added = {name: Output.of(rows) for name, rows in outputs.items()}
        return replace(samples, outputs={**samples.outputs, **added})

    def to_onnx(self, g: GraphBuilder, image: str) -> dict[str, str]:
        spec = self.classifier.spec
        if spec.preprocessing:
            sample = g.cast(spec.preprocessing.to_onnx(g, image), np.float64)
        else:
            sample = g.Gather(image, spec.columns)
        batch = g.Reshape(sample, [1, *spec.shape])
        row = g.Reshape(self.classifier.network().to_onnx(g, batch), [-1])
        class_count = len(spec.classes)
        features = g.cast(g.Slice(row, [class_count], [np.iinfo(np.int64).max]), np.float64)
        return {
            **self.inner.to_onnx(g, image),
            LOGITS: g.Slice(row, [0], [class_count]),
            LAST_FEATURES: g.cast(g.unit_length(features), np.float32),
        }

    def _classify(self, batch: list[tuple[Encoded, Source]]) -> list[Encoded]:
        """Add the classifier's outputs to each result, or an error if it cannot read the sample."""
        readable = []
        inputs = []
        for encoded, source in batch:
            if encoded.error:
                continue
            try:
                sample = encoded.outputs[EMBEDDING] if self.modality.ready else source
                inputs.append(_prepare_sample(self.classifier.spec, self.modality, sample))
                readable.append(encoded)
            except UnreadableError as error:
                encoded.outputs = {}
                encoded.error = str(error)
        if readable:
            outputs = self._outputs_for(np.stack(inputs))
            for row, encoded in enumerate(readable):
                encoded.outputs |= {name: rows[row] for name, rows in outputs.items()}
        return [encoded for encoded, _ in batch]

    def _outputs_for(self, inputs: Array) -> dict[str, Floats]:
        """Run the classifier on prepared samples, and split its rows into named outputs."""
        rows = self.classifier.run(inputs)
        class_count = len(self.classifier.spec.classes)
        outputs = {LOGITS: rows[:, :class_count].copy()}
        if LAST_FEATURES in self.outputs:
            lengths = np.linalg.norm(rows[:, class_count:], axis=1, keepdims=True)
            outputs[LAST_FEATURES] = rows[:, class_count:] / np.where(lengths > 0, lengths, 1)
        return outputs


def _prepare_sample(spec: ClassifierSpec, modality: Modality, sample: Source) -> Array:
    """Turn a picture's source, or the cells of a table's row, into what a classifier takes."""
    if not spec.preprocessing:
        return np.asarray(sample)[list(spec.columns)]
    picture = modality.picture(sample)
    assert picture
    return spec.preprocessing(picture)

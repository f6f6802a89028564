"""An encoder, a scorer, a calibration and class names."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import OpensetError
from openset.base.streams import batched
from openset.data.images import Source
from openset.data.kinds import Kind, kind_of
from openset.encoding.encoder import Encoded, Encoder, Runtime
from openset.model.description import Description
from openset.model.verdict import UNKNOWN, UNKNOWN_NUMBER, Label, Verdict
from openset.scoring.calibration import Calibration, checked_rate
from openset.scoring.geometry import unit_length
from openset.scoring.scorer import Scorer
from openset.scoring.search import Search

# Images, or a 2-D array of ready features.
Samples = Sequence[Source] | Floats

_SCORED_AT_ONCE, _PATCHED_AT_ONCE = 64, 4
_ROUNDING = 1e-5  # features this near, as a share of their length, are of the same sample


class Judged(NamedTuple):
    verdict: Verdict
    features: Floats | None = None  # as the scorer saw them
    is_copy: bool = False  # of a training sample
    distances: Floats | None = None  # of its patches, as a grid


@dataclass(frozen=True)
class Examples:
    """The distinct training samples in order of label: enough to fit the scorer again."""

    features: Floats  # as the encoder gave them
    labels: Ints
    groups: Ints
    held_out: Mask  # kept from the scorer, for calibration alone
    digests: Ints  # of their content, by ``short_digest``


@dataclass(frozen=True)
class Model:
    description: Description
    encoder: Encoder | None  # None for a model of ready features
    scorer: Scorer
    calibration: Calibration
    examples: Examples
    example_names: list[str]
    thumbnails: list[bytes]  # a JPEG for each example, or none at all

    @property
    def width(self) -> int:
        return int(self.examples.features.shape[1])

    @property
    def kind(self) -> Kind | None:
        return self.encoder.kind if self.encoder else None

    @property
    def noun(self) -> str:
        """For one of its inputs, in a message."""
        return (self.kind or "samples").removesuffix("s")

    @property
    def unknown_label(self) -> Label:
        return UNKNOWN if isinstance(self.description.classes[0], str) else UNKNOWN_NUMBER

    def rate(self, false_alarm: float | None) -> float:
        """The rate asked for now, or else the one chosen at fit."""
        rate = checked_rate(self.description.false_alarm if false_alarm is None else false_alarm)
        check_class_names(self.description.classes, rate)
        return rate

    def predict(
        self, samples: Samples, runtime: Runtime, false_alarm: float | None = None
    ) -> Iterator[Verdict]:
        """One verdict a sample, in order, as they become ready."""
        return (each.verdict for each in self.answers(samples, runtime, false_alarm))

    def answers(
        self, samples: Samples, runtime: Runtime, false_alarm: float | None = None
    ) -> Generator[Judged, None, None]:
        """Those verdicts, with what else was learned of each sample."""
        if cluster := runtime.cluster:
            stream = cluster.answers(self, samples, bool(runtime.cache), self.rate(false_alarm))
            yield from progress.track(stream, "Scoring", len(samples))
        else:
            yield from self.judge(self.encode(samples, runtime), samples, false_alarm)

    def judge(
        self, stream: Iterable[Encoded], samples: Samples, false_alarm: float | None = None
    ) -> Iterator[Judged]:
        rate = self.rate(false_alarm)
        pairs = zip(stream, samples, strict=True)
        count = _PATCHED_AT_ONCE if self.encoder and self.encoder.gives_patches else _SCORED_AT_ONCE
        for batch in batched(progress.track(pairs, "Scoring", len(samples)), count):
            judged = self._verdicts([encoded for encoded, _ in batch], rate)
            for encoded, sample in batch:
                path = str(sample) if isinstance(sample, str) else None
                if encoded.features is None:
                    yield Judged(Verdict(path=path, error=encoded.error))
                else:
                    each = next(judged)
                    yield each._replace(verdict=replace(each.verdict, path=path))

    def encode(
        self, samples: Samples, runtime: Runtime, *, digests: bool = False
    ) -> Iterator[Encoded]:
        if not isinstance(samples, np.ndarray):
            return self.encoder_for(samples).encode(samples, runtime, digests=digests)
        if self.encoder is not None:
            raise OpensetError(
                f"this model was fitted on {self.kind}, and a 2-D array counts as ready features; "
                "put a single grey image or adjacency matrix in a list"
            )
        return (Encoded(row) for row in samples)

    def encoder_for(self, sources: Sequence[Source] = ()) -> Encoder:
        if self.encoder is None:
            raise OpensetError(
                "this model was fitted on ready features and cannot read images; "
                f"give it an array of {self.width} columns from Python"
            )
        kind_of(sources, self.encoder.kind)
        return self.encoder

    def _verdicts(self, batch: list[Encoded], rate: float) -> Iterator[Judged]:
        """Of the readable ones."""
        features = np.stack([e.features for e in batch if e.features is not None])
        if features.shape[1:] != (self.width,):
            raise OpensetError("the model's network does not suit its scorer; fit the model again")
        features = self.prepared(features)
        digests = [short_digest(e.digest) for e in batch if e.features is not None]
        patches = [each.patches for each in batch if each.patches is not None]
        novelty, shares, maps = self.scorer.score(np.stack(patches) if patches else features)
        if not (np.isfinite(novelty).all() and np.isfinite(shares).all()):
            raise OpensetError(
                "the scores are not finite; check the inputs, or fit the model again"
            )
        p_values, threshold = self.calibration.p_values(novelty), self.calibration.threshold(rate)
        distances, closest = self.search.nearest(features)
        copies = distances[:, 0] <= _ROUNDING * np.linalg.norm(features, axis=1)
        if any(digests):
            copies |= np.isin(digests, self.examples.digests)
        for row, best in enumerate(shares.argmax(axis=1)):
            unknown, name = bool(novelty[row] > threshold), self.description.classes[best]
            verdict = Verdict(
                label=self.unknown_label if unknown else name,
                is_unknown=unknown,
                novelty=float(novelty[row]),
                p_value=float(p_values[row]),
                closest_class=name,
                confidence=float(shares[row, best]),
                closest_example=self.example_names[closest[row, 0]],
            )
            yield Judged(verdict, features[row], bool(copies[row]), maps[row] if maps else None)

    def prepared(self, features: Floats) -> Floats:
        return unit_length(features) if self.description.normalize else features

    @cached_property
    def search(self) -> Search:
        """Among the examples, for ``prepared`` features."""
        return Search(self.prepared(self.examples.features))


def short_digest(digest: bytes) -> int:
    """0 for none."""
    return int.from_bytes(digest[:8], signed=True)


def check_class_names(classes: Sequence[Label], false_alarm: float) -> None:
    """No class may look like the answer for samples of no class."""
    for name in classes:
        if isinstance(name, str) and name.strip().lower() == UNKNOWN:
            raise OpensetError(
                f"a class is named {name!r}, which is the answer for samples of no class; "
                "rename it, or leave it out"
            )
        if name == UNKNOWN_NUMBER and false_alarm:
            raise OpensetError("a class is numbered -1, which stands for unknown; renumber it")

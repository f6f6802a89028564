"""Training samples as they come from the encoder, before copies are left out."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from openset.base import progress
from openset.base.arrays import Array, Ints
from openset.base.errors import listed, warn
from openset.base.rows import Shelf, stacked
from openset.data.images import Source
from openset.encoding.encoder import Encoder, Runtime
from openset.model.model import Samples, short_digest
from openset.model.verdict import Label


@dataclass(frozen=True)
class Read:
    """Those that could be read."""

    features: Array
    names: Sequence[str]
    labels: Sequence[Label]
    groups: Sequence[Hashable | None]
    digests: Ints  # of each one's content; 0 where it is not known
    thumbnails: Sequence[bytes] = ()  # one each, or none at all
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by name
    sources: Sequence[Source] = ()
    patches: Shelf | None = None

    def twins(self) -> Ints:
        """The first row with the same content. Another processor may round a copy differently."""
        _, firsts, kinds = np.unique(self.digests, return_index=True, return_inverse=True)
        return np.where(self.digests == 0, np.arange(len(kinds)), firsts[kinds])

    def only(self, rows: Ints) -> "Read":
        names, labels, groups, thumbnails, sources = (
            [each[row] for row in rows] if len(each) else []
            for each in (self.names, self.labels, self.groups, self.thumbnails, self.sources)
        )
        originals = self.twins()[rows]
        features = stacked(self.features[row] for row in originals)
        patches = self.patches[originals] if self.patches else None
        digests, lost = self.digests[rows], self.unreadable
        return Read(features, names, labels, groups, digests, thumbnails, lost, sources, patches)

    def joined(self, other: "Read") -> "Read":
        return Read(
            np.concatenate([self.features, other.features]),
            [*self.names, *other.names],
            [*self.labels, *other.labels],
            [*self.groups, *other.groups],
            np.concatenate([self.digests, other.digests]),
            [*self.thumbnails, *other.thumbnails],
            self.unreadable | other.unreadable,
        )


def read_samples(
    encoder: Encoder | None,
    samples: Samples,
    labels: Sequence[Label],
    groups: Sequence[Hashable | None] | None,
    runtime: Runtime,
    thumbnails: bool,
) -> Read:
    """Without an encoder, the samples are ready features."""
    groups = [None] * len(samples) if groups is None else groups
    if isinstance(samples, np.ndarray):
        names = [f"#{row}" for row in range(len(samples))]
        return Read(samples, names, labels, groups, np.zeros(len(samples), np.int64))
    assert encoder
    names = [str(s) if isinstance(s, str) else f"#{row}" for row, s in enumerate(samples)]
    rows, digests, pictures, unreadable, patches = [], [], [], {}, Shelf()

    def stream() -> Iterator[Array]:
        results = encoder.encode(samples, runtime, digests=True, thumbnails=thumbnails)
        words = "Encoding" if encoder.trunk else "Reading"
        for row, encoded in enumerate(progress.track(results, words, len(samples))):
            if encoded.features is None:
                unreadable[names[row]] = str(encoded.error)
                continue
            rows.append(row)
            digests.append(short_digest(encoded.digest))
            if thumbnails:
                pictures.append(encoded.thumbnail)
            if encoded.patches is not None:
                patches.append(encoded.patches)
            yield encoded.features

    features = stacked(stream())
    if rows and (lost := sorted(set(labels) - {labels[row] for row in rows})):
        warn(f"left out classes with no readable file: {listed(lost)}")
    return Read(
        features,
        [names[row] for row in rows],
        [labels[row] for row in rows],
        [groups[row] for row in rows],
        np.array(digests, np.int64),
        pictures,
        unreadable,
        [samples[row] for row in rows],
        patches or None,
    )

"""The features of a project's photos, each of which is encoded only once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Array
from openset.base.rows import RowStore, stacked
from openset.encoders.encoder import Encoded, Encoder
from openset.executors.executor import Executor
from openset.samples.outputs import EMBEDDING, Output
from openset.samples.table import Samples, short_digest
from openset.web.app.photos import Photos


@dataclass(frozen=True)
class Row:
    """What is known of an encoded photo, besides its features."""

    place: int
    digest: int  # as a model keeps it
    thumbnail: bytes
    size: tuple[int, ...]


class Features:
    """What is encoded stays, even if the work is then cancelled. Only one thread may use it."""

    def __init__(self, encoder: Encoder, photos: Photos, executor: Executor) -> None:
        self.encoder = encoder
        self.rows: dict[str, Row] = {}
        self.unreadable: dict[str, str] = {}  # the cause, by id
        self._photos = photos
        self._executor = executor
        self._stores = {name: RowStore() for name in encoder.outputs}

    def add(self, photos: Iterable[str]) -> None:
        """Encode those of these photos that are not encoded yet, and can be found."""
        new = (each for each in photos if each not in self.rows and each not in self.unreadable)
        paths = {photo: path for photo in new if (path := self._photos.path_of(photo))}
        if not paths:
            return
        stream = self.encoder.encode(
            [*paths.values()], self._executor, digests=True, thumbnails=True
        )
        results = zip(paths, stream, strict=True)
        for photo, encoded in progress.track(results, "Looking at each one", len(paths)):
            if self._photos.path_of(photo) != paths[photo]:
                continue  # the file has changed meanwhile, so these may be another photo's features
            if encoded.error:
                self.unreadable[photo] = encoded.error
                continue
            digest = short_digest(encoded.digest)
            self.rows[photo] = Row(len(self.rows), digest, encoded.thumbnail, encoded.size)
            for name, store in self._stores.items():
                store.append(encoded.outputs[name])

    def encoded(self, photo: str) -> Encoded:
        place = self.rows[photo].place
        outputs: dict[str, Array] = {name: store[place] for name, store in self._stores.items()}
        return Encoded(outputs)

    def table(self, photos: Sequence[str]) -> Samples:
        """Make a table of some encoded photos, which has no classes yet."""
        rows = [self.rows[photo] for photo in photos]
        places = np.array([row.place for row in rows], int)
        outputs = {name: Output(store, places) for name, store in self._stores.items()}
        thumbnails = [row.thumbnail for row in rows]
        return replace(
            Samples.of([self._photos.path_of(photo) or "" for photo in photos]),
            outputs=outputs | {EMBEDDING: Output.of(stacked(outputs[EMBEDDING]))},
            digests=np.array([row.digest for row in rows], np.int64),
            thumbnails=thumbnails if any(thumbnails) else (),
        )

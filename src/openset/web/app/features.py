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
class EncodedPhoto:
    """What is known of an encoded photo, besides its features.

    Attributes
    ----------
    position : int
        The row of its features in the store of each output.
    digest : int
        Its content's digest, shortened as in a model's sample table.
    thumbnail : bytes
        The small picture that a model keeps of an example, or no bytes if there is none.
    size : tuple of int
        Its width and height in pixels, or an empty tuple where that is not known.
    """

    position: int
    digest: int
    thumbnail: bytes
    size: tuple[int, ...]


class Features:
    """The encoder's outputs for a project's photos.

    Whatever has been encoded is kept, even if the job is then cancelled. Only one thread may add
    photos or read their features.

    Parameters
    ----------
    encoder : Encoder
        Turns a photo into its embedding and any other outputs.
    photos : Photos
        Finds the file that holds each photo.
    executor : Executor
        Runs the encoder.

    Attributes
    ----------
    rows : dict of str to EncodedPhoto
        The photos that have been encoded, by their ids.
    unreadable : dict of str to str
        Why each photo that could not be read failed, by its id.
    """

    def __init__(self, encoder: Encoder, photos: Photos, executor: Executor) -> None:
        self.encoder = encoder
        self.rows: dict[str, EncodedPhoto] = {}
        self.unreadable: dict[str, str] = {}
        self._photos = photos
        self._executor = executor
        self._stores = {name: RowStore() for name in encoder.outputs}

    def add(self, photos: Iterable[str]) -> None:
        """Encode the photos that have not been tried yet, and whose files can be found.

        Parameters
        ----------
        photos : iterable of str
            The ids of the photos whose features are needed.
        """
        new = (photo for photo in photos if photo not in self.rows and photo not in self.unreadable)
        paths = {}
        for photo in new:
            path = self._photos.path_of(photo)
            if path:
                paths[photo] = path
        if not paths:
            return
        stream = self.encoder.encode(
            list(paths.values()), self._executor, digests=True, thumbnails=True
        )
        results = zip(paths, stream, strict=True)
        for photo, encoded in progress.track(results, "Looking at each one", len(paths)):
            if self._photos.path_of(photo) != paths[photo]:
                continue  # the file has changed meanwhile, so these may be another photo's features
            if encoded.error:
                self.unreadable[photo] = encoded.error
                continue
            digest = short_digest(encoded.digest)
            self.rows[photo] = EncodedPhoto(len(self.rows), digest, encoded.thumbnail, encoded.size)
            for name, store in self._stores.items():
                store.append(encoded.outputs[name])

    def outputs_of(self, photo: str) -> Encoded:
        """Give one photo's features, in the form that ``Model.predict`` takes.

        Parameters
        ----------
        photo : str
            The id of a photo in ``rows``.

        Returns
        -------
        Encoded
            The encoder's outputs alone, without the photo's size or thumbnail.
        """
        position = self.rows[photo].position
        outputs: dict[str, Array] = {name: store[position] for name, store in self._stores.items()}
        return Encoded(outputs)

    def table(self, photos: Sequence[str]) -> Samples:
        """Make a sample table of encoded photos.

        Parameters
        ----------
        photos : sequence of str
            The ids of photos in ``rows``.

        Returns
        -------
        Samples
            A row for each photo in order, with its outputs, digest and thumbnail, but no class yet.
        """
        rows = [self.rows[photo] for photo in photos]
        positions = np.array([row.position for row in rows], int)
        outputs = {name: Output(store, positions) for name, store in self._stores.items()}
        thumbnails = [row.thumbnail for row in rows]
        return replace(
            Samples.of([self._photos.path_of(photo) or "" for photo in photos]),
            outputs=outputs | {EMBEDDING: Output.of(stacked(outputs[EMBEDDING]))},
            digests=np.array([row.digest for row in rows], np.int64),
            thumbnails=thumbnails if any(thumbnails) else (),
        )

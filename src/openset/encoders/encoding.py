"""These functions run an encoder over a whole sample table, and show the progress."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Array
from openset.base.errors import OpensetError, counted, listed, warn
from openset.base.rows import RowStore, stacked
from openset.encoders.encoder import Encoder
from openset.executors.executor import Executor
from openset.modalities.views import PLAIN
from openset.samples.features.rows import without_bad_rows
from openset.samples.outputs import EMBEDDING, Output
from openset.samples.table import Samples, short_digest


def warn_of_unreadable(samples: Samples, noun: str) -> None:
    """Warn of the files that ``encode`` dropped from an auxiliary table, if there were any.

    A fit's report lists only the unreadable training samples. This is for the other tables that a
    fit reads, such as DOC's reference set.

    Parameters
    ----------
    samples : Samples
        A table that ``encode`` has returned.
    noun : str
        What the warning calls one of its files, such as "unlabelled file".
    """
    if unreadable := [f"{name} ({why})" for name, why in samples.left_out.unreadable.items()]:
        warn(f"left out {counted(len(unreadable), f'unreadable {noun}')}: {listed(unreadable, 2)}")


def embeddings_in_view(
    samples: Samples, encoder: Encoder, view: str, executor: Executor
) -> Iterator[Array]:
    """Encode samples again, in another view, such as turned or mirrored.

    Parameters
    ----------
    samples : Samples
        A table whose sources have all been read once without an error.
    encoder : Encoder
        The encoder to run them through.
    view : str
        A key of ``VIEWS``, which names the change to make to each picture.
    executor : Executor
        Where the work runs, and which cache it uses.

    Yields
    ------
    ndarray of shape (n_features,)
        Each sample's embedding, in the order of the table.

    Raises
    ------
    OpensetError
        If a file can no longer be read.
    """
    stream = encoder.encode(samples.sources, executor, view=view)
    task = "Encoding" if view == PLAIN else f"Encoding the view {view}"
    for encoded in progress.track(stream, task, len(samples)):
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
    """Add the encoder's outputs to a sample table, and drop the rows that cannot be read.

    Parameters
    ----------
    samples : Samples
        A table of sources with no outputs yet. A table that has embeddings already is not encoded
        again. It loses its bad rows, and gains any further outputs that the encoder gives.
    encoder : Encoder
        The encoder to run the sources through.
    executor : Executor
        Where the work runs, and which cache it uses.
    thumbnails : bool, default=False
        Whether to fill the column of thumbnails too.
    words : str, optional
        The label of the progress bar. By default it is "Encoding", or "Reading" if there is no
        trunk.

    Returns
    -------
    Samples
        The readable rows, with their outputs and digests. ``left_out.unreadable`` names the others.

    Raises
    ------
    OpensetError
        If a network cannot run.

    Examples
    --------
    With no network, a picture's embedding is its resized pixels.

    >>> from PIL import Image
    >>> from openset.executors.executor import LocalExecutor
    >>> from openset.modalities.image.modality import Images
    >>> Image.new("RGB", (40, 40), "red").save("red.png")
    >>> samples = Samples.of(["red.png", "missing.png"])
    >>> encoded = encode(samples, Encoder(Images(size=32)), LocalExecutor())
    >>> encoded.embeddings.shape
    (1, 3072)
    >>> list(encoded.left_out.unreadable)
    ['missing.png']
    """
    if samples.outputs:
        return encoder.complete_outputs(without_bad_rows(samples))
    stores = {name: RowStore() for name in encoder.outputs if name != EMBEDDING}
    readable_rows = []
    digests = []
    pictures = []
    unreadable = {}

    def embeddings() -> Iterator[Array]:
        """Yield the readable samples' embeddings, and collect all else in the containers above."""
        stream = encoder.encode(samples.sources, executor, digests=True, thumbnails=thumbnails)
        task = words or ("Encoding" if encoder.trunk else "Reading")
        for row, encoded in enumerate(progress.track(stream, task, len(samples))):
            if encoded.error:
                unreadable[samples.ids[row]] = encoded.error
                continue
            readable_rows.append(row)
            digests.append(short_digest(encoded.digest))
            pictures.append(encoded.thumbnail)
            for name, store in stores.items():
                store.append(encoded.outputs[name])
            yield encoded.outputs[EMBEDDING]

    columns = {EMBEDDING: Output.of(stacked(embeddings()))}
    return replace(
        samples[np.array(readable_rows, int)].with_left_out(unreadable=unreadable),
        outputs=columns | {name: Output.of(store) for name, store in stores.items()},
        digests=np.array(digests, np.int64),
        thumbnails=pictures if any(pictures) else (),
    )

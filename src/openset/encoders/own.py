"""Using a caller's own function of pictures as the encoder.

A caller's PyTorch module is exported instead, by ``export_module``, so that it can be saved.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, UnreadableError, counted
from openset.base.streams import batched, threaded_map
from openset.encoders.encoder import Encoded, Encoder
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.modalities.views import PLAIN, VIEWS
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Source

_PICTURES_A_CALL = 16


def describe_own_backbone(backbone: object) -> str:
    """Name a caller's function or module for messages.

    Parameters
    ----------
    backbone : callable
        The function or the PyTorch module that was passed as the backbone.

    Returns
    -------
    str
        "your own", followed by the function's name or the object's class.

    Examples
    --------
    >>> def histograms(pictures): ...
    >>> describe_own_backbone(histograms)
    'your own histograms'
    """
    return f"your own {getattr(backbone, '__name__', type(backbone).__name__)}"


class FunctionEncoder(Encoder):
    """An encoder that gets its embeddings from a caller's Python function.

    The function is called on the caller's thread, and its results are not cached. A model with this
    encoder cannot be saved, because a model file holds no code.

    Parameters
    ----------
    modality : Modality
        It reads each sample as a picture.
    function : callable
        It maps a list of RGB pictures to an array or a tensor with one row for each picture.
    resized : bool
        Whether the function gets the modality's resized squares, or each picture at its own size.
    """

    def __init__(
        self, modality: Modality, function: Callable[[list[Image.Image]], Any], *, resized: bool
    ) -> None:
        super().__init__(modality)
        self._function = function
        self._resized = resized

    def network_words(self) -> str:
        return describe_own_backbone(self._function)

    def check_storable(self) -> None:
        raise OpensetError(
            f"a model file holds no code, so it cannot hold {self.network_words()}; pass a "
            "torch.nn.Module as the backbone, or fit on the function's embeddings and save that"
        )

    def encode(
        self,
        sources: Iterable[Source],
        executor: Executor,
        *,
        view: str = PLAIN,
        digests: bool = False,
        thumbnails: bool = False,
    ) -> Iterator[Encoded]:
        read = threaded_map(partial(self._read_picture, view, thumbnails), sources, executor.cores)
        for batch in batched(read, _PICTURES_A_CALL):
            pictures = [picture for _, picture in batch if picture]
            rows = iter(self._call_function(pictures) if pictures else ())
            for result, picture in batch:
                yield replace(result, outputs={EMBEDDING: next(rows)}) if picture else result

    def _read_picture(
        self, view: str, thumbnails: bool, source: Source
    ) -> tuple[Encoded, Image.Image | None]:
        """Read a sample as the function takes it. An unreadable sample's picture is None."""
        try:
            picture = self.modality.picture(source)
        except UnreadableError as error:
            return Encoded(error=str(error)), None
        assert picture
        digest = hashlib.sha256(picture.tobytes()).digest()
        result = Encoded(
            digest=digest, thumbnail=self.modality.thumbnail(picture) if thumbnails else b""
        )
        picture = Image.fromarray(self.modality.row(picture)) if self._resized else picture
        if view != PLAIN:
            picture = Image.fromarray(VIEWS[view](np.asarray(picture)))
        return result, picture

    def _call_function(self, pictures: list[Image.Image]) -> Floats:
        """Call the function, and check that it returned one row of finite numbers a picture."""
        returned = self._function(pictures)
        if hasattr(returned, "detach"):  # a PyTorch tensor
            returned = returned.detach().float().cpu().numpy()
        try:
            rows = np.array(returned, np.float32)
        except (TypeError, ValueError):
            rows = np.zeros(0, np.float32)  # this fails the check below
        has_row_for_each = rows.ndim >= 2 and len(rows) == len(pictures)
        if not (has_row_for_each and rows.size and np.isfinite(rows).all()):
            raise OpensetError(
                f"{self.network_words()} was given {counted(len(pictures), 'picture')}, and the "
                f"{type(returned).__name__} that it returned cannot be used; make it return "
                "one row of finite numbers for each picture"
            )
        return rows.reshape(len(rows), -1)

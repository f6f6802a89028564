"""A caller's own network as the encoder: a PyTorch module, or any function of pictures."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, UnreadableError
from openset.base.streams import batched, threaded_map
from openset.encoders.encoder import Encoded, Encoder
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.modalities.views import PLAIN, VIEWS
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Source

_BATCH = 16


def name_of(backbone: object) -> str:
    return f"your own {getattr(backbone, '__name__', type(backbone).__name__)}"


class FunctionEncoder(Encoder):
    """It calls the function on the caller's thread, with RGB pictures at their own size.

    If ``resized``, they are the modality's squares instead.
    """

    def __init__(
        self, modality: Modality, function: Callable[[list[Image.Image]], Any], *, resized: bool
    ) -> None:
        super().__init__(modality)
        self._function, self._resized = function, resized

    def network_words(self) -> str:
        return name_of(self._function)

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
        read = threaded_map(partial(self._picture, view, thumbnails), sources, executor.cores)
        for batch in batched(read, _BATCH):
            pictures = [picture for _, picture in batch if picture]
            rows = iter(self._features(pictures) if pictures else ())
            for result, picture in batch:
                yield replace(result, outputs={EMBEDDING: next(rows)}) if picture else result

    def _picture(
        self, view: str, thumbnails: bool, source: Source
    ) -> tuple[Encoded, Image.Image | None]:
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

    def _features(self, pictures: list[Image.Image]) -> Floats:
        given = self._function(pictures)
        given = given.detach().float().cpu().numpy() if hasattr(given, "detach") else given
        try:
            rows = np.array(given, np.float32)
        except (TypeError, ValueError):
            rows = np.zeros(0, np.float32)
        if (
            rows.ndim < 2
            or len(rows) != len(pictures)
            or not (rows.size and np.isfinite(rows).all())
        ):
            raise OpensetError(
                f"{self.network_words()} gave a {type(given).__name__} for {len(pictures)} "
                "pictures that is not one row of finite numbers for each; make it give that"
            )
        return rows.reshape(len(rows), -1)

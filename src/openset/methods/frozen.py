"""A pretrained network as it is: nothing is trained but the scorer."""

from collections.abc import Sequence
from typing import Literal

from openset.base import progress
from openset.base.streams import batched, threaded_map, usable_cores
from openset.data.images import Source, extent_of
from openset.data.intensity import Intensity
from openset.data.preprocessing import Preprocessing
from openset.encoding.backbones import DEFAULT_BACKBONE, load_backbone
from openset.encoding.encoder import Encoder
from openset.encoding.network import Network
from openset.encoding.specs import BackboneSpec, Precision
from openset.methods.recipe import MethodSettings, Recipe

_HEADERS_AT_ONCE = 16


class FrozenSettings(MethodSettings):
    precision: Literal["auto", Precision] = "float32"


def frozen_encoder(sources: Sequence[Source], recipe: Recipe, settings: MethodSettings) -> Encoder:
    network = backbone_of(recipe, settings)
    return Encoder(network, preprocessing_for(sources, network.spec.size, settings))


def backbone_of(recipe: Recipe, settings: MethodSettings) -> Network[BackboneSpec]:
    size = int(recipe.size) if recipe.size else None
    precision = settings.precision if isinstance(settings, FrozenSettings) else "float32"
    backbone = recipe.backbone or DEFAULT_BACKBONE
    return load_backbone(backbone, size, settings.architecture, precision)


def preprocessing_for(
    sources: Sequence[Source], size: int, settings: MethodSettings
) -> Preprocessing:
    if settings.intensity:
        intensity = Intensity(integer=settings.intensity, floating=settings.intensity)
    else:
        batches = threaded_map(
            lambda some: list(map(extent_of, some)),
            batched(sources, _HEADERS_AT_ONCE),
            usable_cores(),
        )
        extents = (extent for batch in batches for extent in batch)
        tracked = progress.track(extents, "Checking bit depths", len(sources))
        intensity = Intensity.fit(extent for extent in tracked if extent)
    return Preprocessing(size=size, resize=settings.resize, intensity=intensity)

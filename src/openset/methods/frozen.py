"""A pretrained network as it is: nothing is trained but the scorer."""

from collections.abc import Sequence

from pydantic import field_validator

from openset.base import progress
from openset.base.streams import threaded_map, usable_cores
from openset.data.images import Source, extent_of
from openset.data.intensity import Intensity, Range
from openset.data.preprocessing import Preprocessing, Resize
from openset.encoding.backbones import DEFAULT_BACKBONE, load_backbone
from openset.encoding.encoder import Encoder
from openset.methods.recipe import MethodSettings, Recipe


class FrozenSettings(MethodSettings):
    resize: Resize = "stretch"
    intensity: Range | None = None  # by default found from the training images
    architecture: str | None = None  # of a weights file

    @field_validator("intensity", mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value


def frozen_encoder(sources: Sequence[Source], recipe: Recipe, settings: FrozenSettings) -> Encoder:
    size = int(recipe.size) if recipe.size else None
    network = load_backbone(recipe.backbone or DEFAULT_BACKBONE, size, settings.architecture)
    if settings.intensity:
        intensity = Intensity(integer=settings.intensity, floating=settings.intensity)
    else:
        extents = threaded_map(extent_of, sources, usable_cores())
        tracked = progress.track(extents, "Checking bit depths", len(sources))
        intensity = Intensity.fit(extent for extent in tracked if extent)
    size = network.spec.size
    return Encoder(network, Preprocessing(size=size, resize=settings.resize, intensity=intensity))

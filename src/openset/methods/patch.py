"""The method ``patch``: local features of a pretrained network, and when to suggest it."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from openset.base.arrays import Floats
from openset.base.errors import OpensetError
from openset.data.images import Source, shape_of
from openset.data.intensity import Intensity
from openset.data.preprocessing import MAX_TILES
from openset.encoding.backbones import patches_of
from openset.encoding.encoder import Encoder
from openset.methods.frozen import backbone_of, preprocessing_for
from openset.methods.recipe import CommaSeparated, MethodSettings, Recipe
from openset.scoring.geometry import unit_length

_SHAPES_READ = 15
_NEAR_IDENTICAL = 0.15  # variance at unit length: parts and textures are under 0.11, photos 0.3 up


class PatchSettings(MethodSettings):
    normalize: Literal[False] | None = False
    resize: Literal["stretch"] = "stretch"  # so that a heatmap covers the whole picture
    tiles: int = Field(1, ge=1, le=8)  # along the shorter side
    layers: Annotated[tuple[PositiveInt, ...], CommaSeparated] = ()  # by default the middle ones


def patch_encoder(sources: Sequence[Source], recipe: Recipe, settings: PatchSettings) -> Encoder:
    if recipe.scorer not in (None, "memory"):
        raise OpensetError("method patch scores by its memory of patches; leave --scorer out")
    network = patches_of(backbone_of(recipe, settings), settings.layers)
    preprocessing = preprocessing_for(sources, network.spec.size, settings)
    tiles = _tiles(sources, settings.tiles, preprocessing.intensity)
    return Encoder(network, preprocessing.model_copy(update={"tiles": tiles}))


def near_identical(features: Floats) -> bool:
    """Whether whole-image features differ so little that a defect would be a local one."""
    return bool(unit_length(features).var(axis=0, ddof=1).sum() < _NEAR_IDENTICAL)


def _tiles(sources: Sequence[Source], across: int, intensity: Intensity) -> tuple[int, int]:
    """Columns and rows that leave a usual training image's tiles about square."""
    places = np.unique(np.linspace(0, len(sources) - 1, _SHAPES_READ).astype(int))
    shapes = filter(None, (shape_of(sources[place], intensity) for place in places))
    aspects = sorted(width / height for width, height in shapes) or [1]
    aspect = aspects[len(aspects) // 2]
    along = min(round(across * max(aspect, 1 / aspect)), MAX_TILES // across)
    return (along, across) if aspect >= 1 else (across, along)

"""The methods ``fd`` and ``autoencoder``: their settings, and what comes before their network."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from openset.base.errors import OpensetError
from openset.data.images import Source, side_of
from openset.data.views import ViewSet
from openset.encoding.encoder import Encoder
from openset.methods.frozen import frozen_encoder, preprocessing_for
from openset.methods.recipe import CommaSeparated, MethodSettings, Recipe

_USUAL_SIDE, _LEAST_SIDE, _MOST_SIDE = 32, 8, 256

Units = Annotated[int, Field(ge=1, le=8192)]


class SmallSettings(MethodSettings):
    content: Units = 64
    dense: Annotated[tuple[Units, ...], CommaSeparated] = Field((256, 128), min_length=1)
    grey: bool | None = None  # by default, if every training image is
    steps: PositiveInt | None = None  # of each stage; by default from the number of samples
    batch: int = Field(128, ge=4)
    rate: PositiveFloat = 2e-3
    anneal: bool = True
    weight_decay: NonNegativeFloat = 0


class FdSettings(SmallSettings):
    pretext: Literal["fd", "dtae", "rotnet", "barlow", "none"] = "fd"
    loss: Literal["ce", "triplet"] = "ce"
    views: ViewSet | None = None  # by default rotation for images, and random for graphs
    transformation: Units = 8
    layer: Literal["content", "hidden"] = "hidden"
    pretraining_steps: PositiveInt | None = None  # by default ``steps``
    tuning_steps: PositiveInt | None = None
    reconstruction: PositiveFloat = 10  # the weight of that loss
    in_turn: bool = False
    margin: PositiveFloat = 2


def small_trunk(sources: Sequence[Source], recipe: Recipe, settings: SmallSettings) -> Encoder:
    """The backbone if one is named. Or else nothing: small images keep their own size."""
    if recipe.backbone:
        return frozen_encoder(sources, recipe, settings)
    side = int(recipe.size or _own_side(sources))
    if not _LEAST_SIDE <= side <= _MOST_SIDE:
        raise OpensetError(
            f"the small network takes {_LEAST_SIDE} to {_MOST_SIDE} px, not {side}; "
            "change --size, or add a --backbone"
        )
    return Encoder(None, preprocessing_for(sources, side, settings))


def _own_side(sources: Sequence[Source]) -> int:
    side = _LEAST_SIDE
    for source in sources:
        if (side := max(side, side_of(source))) >= _USUAL_SIDE:
            return _USUAL_SIDE
    return side

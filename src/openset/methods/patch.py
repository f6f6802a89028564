"""The method ``patch``, which finds defects by comparing an image's patches with normal ones.

The patches' features come from a backbone's middle layers, and are scored against a memory bank.
``scorers/patches/defects.py`` has the formula. This file chooses the tiles and the encoder.
"""

import math
from typing import Annotated, Literal, cast

from pydantic import Field, PositiveInt

from openset.base.errors import OpensetError
from openset.base.settings import CommaSeparated
from openset.encoders.encoder import Encoder
from openset.encoders.networks.specs import Sizes
from openset.encoders.patch_encoder import PatchEncoder
from openset.methods.frozen import FrozenSettings
from openset.methods.method import Method, Preset, pretrained_presets
from openset.modalities.image.modality import MAX_TILES, Images, ImageSettings
from openset.modalities.image.training_images import usual_size
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.model.model import Model
from openset.samples.table import Samples
from openset.scorers.patches.defects import WithTaughtFaults
from openset.scorers.recipe import Recipe
from openset.scorers.registry import STORED_SCORERS

# Each kind of part gets a threshold of its own, since some kinds vary far more than others.
_PRESET_SETTINGS = {"precision": "auto", "per_class": True}
_DEFAULT_PRESET = Preset("defects", "defects", _PRESET_SETTINGS, Sizes(280))  # 20 x 20 patches
# By default a picture's shorter side gets one tile for each so many pixels, up to so many tiles.
_PIXELS_A_TILE = 420
_MOST_TILES_BY_DEFAULT = 4
# The most tiles along the shorter side that a user may ask for.
_MOST_TILES_ACROSS = 8
# The smallest defect that is found, in pixels of a tile. It is for a dark speck on a rough texture.
_SMALLEST_DEFECT = 4
# More tiles are suggested if a picture is shrunk by more than this factor.
_NOTABLE_SHRINKING = 1.4


class PatchSettings(FrozenSettings):
    """The settings of the method ``patch``.

    Attributes
    ----------
    resize : {"stretch"}
        How a picture is made to fit its tiles. It is always stretched, so that a heatmap covers all
        of the picture.
    tiles : int or None
        The number of tiles along a picture's shorter side. With None, it follows from that side's
        length in pixels.
    layers : tuple of int
        The backbone's layers whose features are averaged. If it is empty, the middle ones are used.
    turns : bool or None
        Whether a good part may be turned by quarters. With None it may, unless the training
        pictures show that its pose is fixed.
    """

    normalize: Literal[False] | None = False
    resize: Literal["stretch"] = "stretch"
    tiles: int | None = Field(None, ge=1, le=_MOST_TILES_ACROSS)
    layers: Annotated[tuple[PositiveInt, ...], CommaSeparated] = ()
    turns: bool | None = None


class Patch(Method):
    """The method for small defects in images, which also shows where they are."""

    settings = PatchSettings
    presets = pretrained_presets(_DEFAULT_PRESET)
    fewest_samples = 1
    outputs = PatchEncoder.outputs

    def takes(self, modality: type[Modality]) -> bool:
        return issubclass(modality, Images)

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        # Only a scorer that draws heatmaps looks at the patches.
        if not STORED_SCORERS[config.chosen_scorer].maps_from:
            raise OpensetError("method patch scores by its memory of patches; leave --scorer out")
        settings = PatchSettings.of(config.resolved)
        image_settings = ImageSettings.of(config.resolved)
        network = self.backbone(config, settings.layers)
        source_size = usual_size(samples.sources, image_settings.bands)
        tiles = _tile_grid(source_size, settings.tiles)
        images = Images.fit(samples.sources, image_settings, network.spec.size, tiles)
        return PatchEncoder(images.model_copy(update={"source_size": source_size}), network)

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        return WithTaughtFaults(**vars(super().make_scorer(known, unknown, encoder, config)))

    def advice(self, model: Model) -> list[str]:
        """State the smallest defect that the model can see, and how to see smaller ones."""
        images = cast(Images, model.modality)
        if not images.source_size:
            return []
        pairs = zip(images.source_size, images.tiles, strict=True)
        shrinking = max(length / count / images.size for length, count in pairs)
        width, height = images.source_size
        more_tiles = min(images.tiles) + 1
        remedy = ""
        if shrinking > _NOTABLE_SHRINKING and more_tiles <= _MOST_TILES_ACROSS:
            remedy = f"; for smaller ones, use --set tiles={more_tiles}"
        return [
            f"In pictures of {width} x {height} px, the smallest defect that it can see is about "
            f"{math.ceil(_SMALLEST_DEFECT * max(1, shrinking))} px across{remedy}."
        ]


def _tile_grid(source_size: tuple[int, int], requested: int | None) -> tuple[int, int]:
    """Choose the numbers of columns and rows that cut a usual picture into nearly square tiles.

    ``requested`` is the user's number of tiles along the shorter side, if there is one.
    """
    width, height = source_size
    shorter, longer = sorted(source_size)
    across = requested or min(max(1, round(shorter / _PIXELS_A_TILE)), _MOST_TILES_BY_DEFAULT)
    along = min(round(across * longer / shorter), MAX_TILES // across)
    return (along, across) if width >= height else (across, along)

"""Finding defects by patches: a backbone's middle layers, scored against a memory bank.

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
from openset.modalities.image.modality import MAX_TILES, Images, ImageSettings, usual_size
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.model.model import Model
from openset.samples.table import Samples
from openset.scorers.patches.defects import WithTaughtFaults
from openset.scorers.recipe import Recipe
from openset.scorers.registry import STORED_SCORERS

# Each kind of part gets a threshold of its own, since some kinds vary far more than others.
_SETTINGS = {"precision": "auto", "per_class": True}
_DEFAULT = Preset("defects", "defects", _SETTINGS, Sizes(280))  # 20 x 20 patches
_PIXELS_A_TILE, _MOST_UNASKED = 420, 4  # along the shorter side
_LEAST_SEEN = 4  # pixels of a tile, across a dark speck on a rough texture


class PatchSettings(FrozenSettings):
    normalize: Literal[False] | None = False
    resize: Literal["stretch"] = "stretch"  # so that a heatmap covers the whole picture
    tiles: int | None = Field(None, ge=1, le=8)  # along the shorter side; by default by its length
    layers: Annotated[tuple[PositiveInt, ...], CommaSeparated] = ()  # by default the middle ones
    turns: bool | None = None  # whether parts may be turned; by default unless their pose is fixed


class Patch(Method):
    settings = PatchSettings
    presets = pretrained_presets(_DEFAULT)
    least = 1
    outputs = PatchEncoder.outputs

    def takes(self, modality: type[Modality]) -> bool:
        return issubclass(modality, Images)

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        if not STORED_SCORERS[config.chosen_scorer].maps_from:
            raise OpensetError("method patch scores by its memory of patches; leave --scorer out")
        settings, reading = PatchSettings.of(config.resolved), ImageSettings.of(config.resolved)
        network = self.backbone(config, settings.layers)
        source = usual_size(samples.sources, reading.bands)
        tiles = _tiles(source, settings.tiles)
        images = Images.fit(samples.sources, reading, network.spec.size, tiles)
        return PatchEncoder(images.model_copy(update={"source_size": source}), network)

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        return WithTaughtFaults(**vars(super().make_scorer(known, unknown, encoder, config)))

    def advice(self, model: Model) -> list[str]:
        images = cast(Images, model.modality)
        if not images.source_size:
            return []
        pairs = zip(images.source_size, images.tiles, strict=True)
        shrinking = max(length / count / images.size for length, count in pairs)
        (width, height), finer = images.source_size, min(images.tiles) + 1
        remedy = f"; for smaller ones, use --set tiles={finer}" * (shrinking > 1.4 and finer <= 8)
        return [
            f"In pictures of {width} x {height} px, the smallest defect that it can see is about "
            f"{math.ceil(_LEAST_SEEN * max(1, shrinking))} px across{remedy}."
        ]


def _tiles(source: tuple[int, int], asked: int | None) -> tuple[int, int]:
    """Choose the columns and rows that leave a usual training image's tiles about square."""
    across = asked or min(max(1, round(min(source) / _PIXELS_A_TILE)), _MOST_UNASKED)
    along = min(round(across * max(source) / min(source)), MAX_TILES // across)
    return (along, across) if source[0] >= source[1] else (across, along)

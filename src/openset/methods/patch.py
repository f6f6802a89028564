"""Anomaly detection by patches: a backbone's middle layers, scored against a memory bank.

A picture's novelty is the distance of its strangest patches from the nearest normal ones, after
PatchCore (Roth et al., "Towards Total Recall in Industrial Anomaly Detection").
"""

import operator
import statistics
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal, cast

import numpy as np
from pydantic import Field, PositiveInt

from openset.base.errors import OpensetError, UnreadableError
from openset.base.settings import CommaSeparated
from openset.encoders.backbones import patches_of
from openset.encoders.encoder import Encoder
from openset.encoders.patch_encoder import PatchEncoder
from openset.encoders.specs import Sizes
from openset.methods.method import Method, MethodSettings, Preset, fitted, pretrained_presets
from openset.modalities.image.modality import MAX_TILES, Images
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.samples.table import Samples, Source
from openset.scorers.registry import SCORERS

_SHAPES_READ = 15


class PatchSettings(MethodSettings):
    normalize: Literal[False] | None = False
    resize: Literal["stretch"] = "stretch"  # so that a heatmap covers the whole picture
    tiles: int = Field(1, ge=1, le=8)  # along the shorter side
    layers: Annotated[tuple[PositiveInt, ...], CommaSeparated] = ()  # by default the middle ones


class Patch(Method):
    settings = PatchSettings
    presets = pretrained_presets(Preset("memory", "memory", sizes=Sizes(280)))  # 20 x 20 patches
    least = 1

    def takes(self, modality: type[Modality]) -> bool:
        return issubclass(modality, Images)

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        if not SCORERS[config.chosen_scorer].maps_from:
            raise OpensetError("method patch scores by its memory of patches; leave --scorer out")
        settings = PatchSettings.of(config.resolved)
        network = patches_of(self.backbone(config), settings.layers)
        images = cast(Images, fitted(modality, samples, config, network.spec.size))
        tiles = _tiles(samples.sources, settings.tiles, images)
        return PatchEncoder(images.model_copy(update={"tiles": tiles}), network)


def _tiles(sources: Sequence[Source], across: int, images: Images) -> tuple[int, int]:
    """Choose the columns and rows that leave a usual training image's tiles about square."""
    aspects = []
    for place in np.unique(np.linspace(0, len(sources) - 1, _SHAPES_READ).astype(int)):
        with suppress(UnreadableError):
            aspects.append(operator.truediv(*images.picture(sources[place]).size))
    aspect = statistics.median_high(aspects or [1])
    along = min(round(across * max(aspect, 1 / aspect)), MAX_TILES // across)
    return (along, across) if aspect >= 1 else (across, along)

"""The methods ``fd`` and ``autoencoder``: their settings, their presets and their input.

Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
Recognition". A small network maps a view of a sample to [content, transformation], and minimises

    reconstruction(plain sample, from the content) + cross-entropy(view, from the transformation)

It is then fine-tuned on the labels, if there are any.
"""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from openset.base.errors import OpensetError
from openset.base.settings import CommaSeparated
from openset.encoders.encoder import Encoder
from openset.methods.method import Method, MethodSettings, Preset, fitted
from openset.modalities.modality import Modality
from openset.modalities.views import ViewSet
from openset.model.config import Config
from openset.samples.table import Samples

_LEAST_SIDE, _MOST_SIDE = 8, 256
_PAPER = {
    "layer": "content",
    "content": 6,
    "transformation": 3,
    "grey": True,
    "batch": 256,
    "rate": 1e-3,
    "anneal": False,
    "pretraining_steps": 30_000,
    "tuning_steps": 10_000,
    "reconstruction": 1,
    "in_turn": True,
    "normalize": False,
    "calibration": "uncalibrated",
}
_BY_ERROR = Preset("residual", "residual", {"normalize": False})

Units = Annotated[int, Field(ge=1, le=8192)]


class SmallSettings(MethodSettings):
    content: Units = 64
    dense: Annotated[tuple[Units, ...], CommaSeparated] = Field((256, 128), min_length=1)
    grey: bool | None = None  # by default, if every training image is
    steps: PositiveInt | None = None  # of each stage; by default from the number of samples
    batch: int = Field(128, ge=4)
    learning_rate: PositiveFloat = Field(2e-3, alias="rate")
    anneal: bool = True
    weight_decay: NonNegativeFloat = 0


class FdSettings(SmallSettings):
    pretext: Literal["fd", "dtae", "rotnet", "barlow", "none"] = "fd"
    unlabelled: str | None = None  # a folder that pre-training learns from too
    loss: Literal["ce", "triplet"] = "ce"
    views: ViewSet | None = None  # by default rotation for images, and random for graphs
    transformation: Units = 8
    layer: Literal["content", "hidden"] = "hidden"
    pretraining_steps: PositiveInt | None = None  # by default ``steps``
    tuning_steps: PositiveInt | None = None
    reconstruction: PositiveFloat = 10  # the weight of that loss
    in_turn: bool = False
    margin: PositiveFloat = 2


def _presets(default: Preset, paper: Preset) -> dict[str, Preset]:
    fast = replace(default, settings={**default.settings, "steps": 300})
    return {"default": default, "fast": fast, "paper": paper}


class Autoencoder(Method):
    settings: ClassVar[type[SmallSettings]] = SmallSettings
    presets = _presets(_BY_ERROR, _BY_ERROR)
    trainer = "openset.methods.fd.training:train_autoencoder"

    def takes(self, modality: type[Modality]) -> bool:
        return modality.views is not None

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        """Start from the backbone if one is named, or else from the samples' own cells."""
        if config.backbone:
            return super().make_encoder(samples, modality, config)
        if config.size and not _LEAST_SIDE <= config.size <= _MOST_SIDE:
            raise OpensetError(
                f"the small network takes {_LEAST_SIDE} to {_MOST_SIDE} px, not {config.size}; "
                "change --size, or add a --backbone"
            )
        return Encoder(fitted(modality, samples, config, config.size))


class Fd(Autoencoder):
    settings = FdSettings
    trainer = "openset.methods.fd.training:train_fd"
    presets = _presets(
        Preset("mahalanobis", "blend"), Preset("prototype", "prototype", _PAPER, false_alarm=0.01)
    )

"""The methods ``fd`` and ``autoencoder``: their settings, their presets and their input.

Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
Recognition". A small network is shown a transformed view of a sample, such as a rotation. Its
output has two parts, the content and the transformation, and it minimises

    reconstruction(plain sample, from the content) + cross-entropy(view, from the transformation)

The network is then fine-tuned on the labels, if there are any.
"""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from openset.base.errors import OpensetError
from openset.base.settings import CommaSeparated
from openset.encoders.encoder import Encoder
from openset.methods.method import Method, MethodSettings, Preset, fit_modality
from openset.modalities.modality import Modality
from openset.modalities.views import ViewSet
from openset.model.config import Config
from openset.samples.table import Samples

# The range of ``--size`` that the small network takes, in pixels.
_LEAST_SIDE = 8
_MOST_SIDE = 256
_PAPER_SETTINGS = {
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
_AUTOENCODER_PRESET = Preset("residual", "residual", {"normalize": False})

Units = Annotated[int, Field(ge=1, le=8192)]


class SmallSettings(MethodSettings):
    """The settings of the small network and of its training, for ``autoencoder`` and ``fd``.

    Attributes
    ----------
    content : int
        The number of units in the content part of the network's output.
    dense : tuple of int
        The number of units in each dense layer before the output.
    grey : bool or None
        Whether images are taken in grey. With None they are if every training image is grey.
    steps : int or None
        The number of steps in each stage. With None, it follows from the number of samples.
    batch : int
        The number of samples in a step.
    learning_rate : float
        Adam's step size, or its highest if it is annealed. ``--set`` calls it ``rate``.
    anneal : bool
        Whether the learning rate rises briefly, and then falls to zero by the end of a stage.
    weight_decay : float
        How strongly the optimiser pulls the weights towards zero.
    """

    content: Units = 64
    dense: Annotated[tuple[Units, ...], CommaSeparated] = Field((256, 128), min_length=1)
    grey: bool | None = None
    steps: PositiveInt | None = None
    batch: int = Field(128, ge=4)
    learning_rate: PositiveFloat = Field(2e-3, alias="rate")
    anneal: bool = True
    weight_decay: NonNegativeFloat = 0


class FdSettings(SmallSettings):
    """The settings of FD's two stages, pre-training and fine-tuning.

    Attributes
    ----------
    pretext : {"fd", "dtae", "rotnet", "barlow", "none"}
        The task of pre-training, from ``pretexts.PRETEXTS``. "none" skips that stage.
    unlabelled : str or None
        A folder of further samples, without labels, that pre-training learns from too.
    loss : {"ce", "triplet"}
        The loss of fine-tuning: cross-entropy, or the triplet loss.
    views : {"rotation", "shift", "random"} or None
        The transformations of pre-training. None means rotation for images, and random for graphs.
    transformation : int
        The number of units in the transformation part of the output, for the pretext task "fd".
    layer : {"content", "hidden"}
        What the embedding is: the content part, or a wider hidden layer before it.
    pretraining_steps : int or None
        The number of steps of pre-training. None means ``steps``.
    tuning_steps : int or None
        The number of steps of fine-tuning. None means ``steps``.
    reconstruction : float
        The weight of the reconstruction loss.
    in_turn : bool
        Whether each of the two losses of pre-training has an update of its own.
    margin : float
        The margin of the triplet loss.
    """

    pretext: Literal["fd", "dtae", "rotnet", "barlow", "none"] = "fd"
    unlabelled: str | None = None
    loss: Literal["ce", "triplet"] = "ce"
    views: ViewSet | None = None
    transformation: Units = 8
    layer: Literal["content", "hidden"] = "hidden"
    pretraining_steps: PositiveInt | None = None
    tuning_steps: PositiveInt | None = None
    reconstruction: PositiveFloat = 10
    in_turn: bool = False
    margin: PositiveFloat = 2


def _presets(default: Preset, paper: Preset) -> dict[str, Preset]:
    """Name the two presets, and add "fast", which is the default with fewer steps."""
    fast = replace(default, settings={**default.settings, "steps": 300})
    return {"default": default, "fast": fast, "paper": paper}


class Autoencoder(Method):
    """FD's baseline: a sample is strange if the small network and a decoder rebuild it badly."""

    settings: ClassVar[type[SmallSettings]] = SmallSettings
    presets = _presets(_AUTOENCODER_PRESET, _AUTOENCODER_PRESET)
    trainer = "openset.methods.fd.training:train_autoencoder"

    def takes(self, modality: type[Modality]) -> bool:
        return modality.views is not None

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        """Feed the small network a backbone's features if one is named, or else the raw samples."""
        if config.backbone:
            return super().make_encoder(samples, modality, config)
        if config.size and not _LEAST_SIDE <= config.size <= _MOST_SIDE:
            raise OpensetError(
                f"the small network takes {_LEAST_SIDE} to {_MOST_SIDE} px, not {config.size}; "
                "change --size, or add a --backbone"
            )
        return Encoder(fit_modality(modality, samples, config, config.size))


class Fd(Autoencoder):
    """Feature Decoupling: a small network, pre-trained without labels and then fine-tuned."""

    settings = FdSettings
    trainer = "openset.methods.fd.training:train_fd"
    presets = _presets(
        Preset("mahalanobis", "blend"),
        Preset("prototype", "prototype", _PAPER_SETTINGS, false_alarm=0.01),
    )

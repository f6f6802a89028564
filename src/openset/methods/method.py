"""What every method is: settings, presets, a way to make an encoder, and perhaps to train it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from openset.base.settings import Settings
from openset.conformal.calibration import CalibrationKind
from openset.encoders.backbones.loading import DEFAULT_BACKBONE, load_backbone
from openset.encoders.choice import encoder_from
from openset.encoders.encoder import Encoder
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec, Sizes
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.model.model import Model
from openset.samples.table import Role, Samples
from openset.scorers.numerics.clusters import choose_count
from openset.scorers.recipe import Recipe
from openset.scorers.registry import STORED_SCORERS


class MethodSettings(Settings):
    """Every method has these settings."""

    normalize: bool | None = None  # by default on, but off for ready features
    calibration: Literal["auto", CalibrationKind] = "auto"
    per_class: bool = False  # hold the false-alarm rate within each class
    keep_suspects: bool = False  # set no strays aside
    near_copies: bool = True  # find and group them
    augment: bool | None = None  # allow for mirroring, light and tilt; by default for a video
    inputs: str = "auto"  # the name of a modality
    architecture: str | None = None  # of a weights file


@dataclass(frozen=True)
class Preset:
    """A preset fills in whatever the user does not choose."""

    one_class_scorer: str
    many_class_scorer: str
    settings: Mapping[str, object] = field(default_factory=dict)
    sizes: Sizes | None = None
    false_alarm: float = 0.05
    backbone: str = DEFAULT_BACKBONE


def pretrained_presets(default: Preset, **others: Preset) -> dict[str, Preset]:
    return {"default": default, "fast": replace(default, sizes=Sizes(140, 112)), **others}


class Method:
    """As it stands, this encodes each modality in its default way, and trains nothing."""

    presets: ClassVar[Mapping[str, Preset]]
    settings: ClassVar[type[MethodSettings]] = MethodSettings
    # The function that gives the encoder a trained tail, as "module:name" so that PyTorch loads
    # only then. It takes the training rows, the encoder so far, the config and the executor.
    trainer: ClassVar[str | None] = None
    outputs: ClassVar[tuple[str, ...]] = Encoder.outputs  # of its encoder
    summaries: ClassVar[bool] = False  # whether it asks for summaries of a backbone's patches
    least: ClassVar[int] = 2  # samples

    def takes(self, modality: type[Modality]) -> bool:
        return True

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        """Make the part of the encoder that is not trained."""
        trunk = self.backbone(config) if modality.pixels else None
        size = trunk.spec.size if trunk else None
        return encoder_from(fitted(modality, samples, config, size), trunk)

    def trains(self, config: Config) -> bool:
        """Tell whether ``trainer`` is to be run, so that calibration rows must be kept from it."""
        return bool(self.trainer)

    def prepared(
        self, samples: Samples, encoder: Encoder, config: Config, executor: Executor
    ) -> tuple[Samples, Encoder]:
        """Add to the table whatever the scorer needs, where nothing is trained."""
        return samples, encoder

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        """Say how the config's scorer is to be fitted. Calibration may fit it several times."""
        kind = STORED_SCORERS[config.chosen_scorer]
        clusters = config.clusters
        if isinstance(clusters, str):
            training = known[known.roles != Role.CALIBRATION]
            clusters = choose_count(training.embeddings, np.random.default_rng(config.seed))
        own = config.own_scorer
        settings = kind.settings.of(config.resolved) if own is None else own
        return Recipe(kind=kind, settings=settings, unknown=unknown, clusters=clusters)

    def scorer_for(self, samples: Samples, modality: Modality, config: Config) -> str:
        """Choose the scorer once the samples are known, unless the user named one."""
        return config.chosen_scorer

    def advice(self, model: Model) -> list[str]:
        """Give any lines that ``fit`` should add about a model of this method."""
        return []

    def backbone(
        self, config: Config, patches: tuple[int, ...] | None = None
    ) -> Network[BackboneSpec]:
        return load_backbone(
            config.backbone or self.presets[config.preset].backbone,
            config.size or self.presets[config.preset].sizes,
            config.resolved["architecture"],
            config.resolved.get("precision", "float32"),
            patches,
            summaries=self.summaries,
        )


def fitted(
    modality: type[Modality], samples: Samples, config: Config, size: int | None
) -> Modality:
    return modality.fit(samples.sources, modality.settings.of(config.resolved), size)

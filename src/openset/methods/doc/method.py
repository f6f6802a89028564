"""The methods ``doc`` and ``binary``: their presets, their frozen trunk, and DOC's adapter.

Perera and Patel, "Learning Deep Features for One-Class Classification". The last layers of a
backbone, its tail, are trained to minimise

    descriptiveness(reference batch) + lambda * compactness(known batch)

By default the tail is only a linear adapter, and ``exact.py`` gives the minimum with no steps.
The baseline ``binary`` is trained to tell the known classes from the reference set instead.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from openset.base.arrays import Floats
from openset.base.errors import OpensetError
from openset.encoders.backbones.loading import trunk_of
from openset.encoders.encoder import Encoder, TrainingLog
from openset.encoders.networks.specs import BackboneSpec
from openset.executors.executor import Executor
from openset.methods.doc.exact import Solution, solve_adapter
from openset.methods.doc.reference import check_overlaps, read_reference
from openset.methods.doc.settings import DocSettings, TailSettings
from openset.methods.frozen import PAPER_PRESET
from openset.methods.method import Method, Preset, fit_modality, pretrained_presets
from openset.modalities.modality import Modality
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import Mapped
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.recipe import Recipe
from openset.scorers.scorer import Scorer

_PAPER_TAIL = {
    **PAPER_PRESET.settings,
    "depth": 4,
    "adapter": 0,
    "optimiser": "sgd",
    "rate": 5e-5,
    "weight_decay": 5e-4,
    "steps": 700,
    "exclude": "auto",
    "references": 700 * 32,
}
_PAPER_DOC = _PAPER_TAIL | {"lambda": 0.1, "compact": "logits", "anchor": 0}
# The minimum can be solved for exactly only while these settings have these values.
_SOLVABLE_SETTINGS = {
    "optimiser": "auto",
    "depth": 1,
    "layer": "fc7",
    "compact": "features",
    "views": 1,
}
# These settings mean something only for gradient steps, so giving one is asking for steps.
_SETTINGS_OF_STEPS = {"steps", "batch", "rate", "weight_decay", "low_memory"}
# The weight of the anchor term where the minimum is solved for, unless the user sets it.
_DEFAULT_ANCHOR = 2


class Binary(Method):
    """DOC's baseline, which trains a tail to tell the known classes from the reference set."""

    settings: ClassVar[type[TailSettings]] = TailSettings
    presets = pretrained_presets(
        Preset("knn", "knn"), paper=replace(PAPER_PRESET, settings=_PAPER_TAIL)
    )
    trainer = "openset.methods.doc.training:train_binary"

    def takes(self, modality: type[Modality]) -> bool:
        return modality.pixels

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        """Make the frozen trunk, which is the backbone without the layers that will be trained."""
        settings = self.settings.of(config.resolved)
        if settings.depth == 1 and not settings.adapter and settings.layer != "fc8":
            raise OpensetError(
                "with depth=1 and adapter=0 only the head is trained, which leaves the features as "
                "they are; raise one of them, or use --set layer=fc8"
            )
        if settings.layer == "fc6" and settings.depth < 3:
            raise OpensetError("fc6 is the third layer from the end; use --set depth=3 or more")
        if settings.depth > 1 and settings.precision != "float32":
            raise OpensetError("layers are trained in float32; leave precision out, or use depth=1")
        if settings.reference_folder is not None:  # refuse a bad folder before the long work
            find_classes(settings.reference_folder, FileSelector(modality), pooled=True)
        whole = self.backbone(config)
        if settings.layer == "fc6" and not has_fc6(whole.spec):
            raise OpensetError(f"{whole.spec.name} has no fc6; use --set layer=fc7, AlexNet or VGG")
        trunk = trunk_of(whole, settings.depth - 1)
        return Encoder(fit_modality(modality, samples, config, trunk.spec.size), trunk)


class Doc(Binary):
    """Deep One-Class classification, solved exactly where it can be and otherwise in steps."""

    settings = DocSettings
    trainer = "openset.methods.doc.training:train_doc"
    presets = pretrained_presets(
        Preset("mahalanobis", "blend"), paper=replace(PAPER_PRESET, settings=_PAPER_DOC)
    )

    def trains(self, config: Config) -> bool:
        """Take gradient steps if the loss is not quadratic, or if a setting asks for steps."""
        settings = DocSettings.of(config.resolved)
        solvable = settings.normalize is not False and all(
            getattr(settings, name) == value for name, value in _SOLVABLE_SETTINGS.items()
        )
        steps_wanted = (
            settings.steps or settings.anchor == 0 or _SETTINGS_OF_STEPS & config.given.keys()
        )
        return bool(steps_wanted or not solvable)

    def prepare_samples(
        self, samples: Samples, encoder: Encoder, config: Config, executor: Executor
    ) -> tuple[Samples, Encoder]:
        """Encode the reference set, and keep its features with the samples for the adapter.

        The adapter is also solved once here, but only so that the log can show its losses.
        """
        if samples.reference is not None:  # a model that is being corrected has them already
            return samples, encoder
        settings = DocSettings.of(config.resolved)
        reference = read_reference(encoder, settings, executor)
        known = samples.with_embeddings(unit_length(samples.embeddings))
        kept, notes = check_overlaps(reference, reference.embeddings, known, settings)
        features = unit_length(reference.embeddings[kept])
        losses = {"solving": _solve_with_settings(known, features, settings).losses}
        log = TrainingLog(losses, {"frozen": encoder}, None, reference[kept].sources, notes=notes)
        return replace(samples, reference=features), encoder.with_log(log)

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        """Put the linear adapter before the scorer, unless the tail was trained in steps."""
        recipe = super().make_scorer(known, unknown, encoder, config)
        if known.reference is None:  # the tail was trained in steps
            return recipe
        return _WithAdapter(**vars(recipe), doc=DocSettings.of(config.resolved))


@dataclass(frozen=True, kw_only=True)
class _WithAdapter(Recipe):
    """A recipe that solves for the linear adapter, and fits the scorer on its outputs."""

    doc: DocSettings  # the inherited field ``settings`` holds the scorer's

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        assert training.reference is not None
        adapter = _solve_with_settings(training, training.reference, self.doc).adapter
        adapted = training.with_embeddings(adapter(training.embeddings))
        return Mapped(**vars(adapter), inner=super().fit_plain(adapted, rng))


def _solve_with_settings(known: Samples, reference: Floats, settings: DocSettings) -> Solution:
    ratio = settings.weight / (settings.anchor or _DEFAULT_ANCHOR)
    return solve_adapter(known, reference, ratio, settings.adapter)


def has_fc6(spec: BackboneSpec) -> bool:
    """Tell whether a backbone has the fully connected layer that the DOC paper calls fc6.

    Parameters
    ----------
    spec : BackboneSpec
        The backbone's description, which names its architecture.

    Returns
    -------
    bool
        Whether it is a VGG or an AlexNet.
    """
    return spec.architecture.startswith(("vgg", "alexnet"))

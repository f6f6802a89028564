"""The methods ``doc`` and ``binary``: their settings, their presets and their frozen trunk.

Perera and Patel, "Learning Deep Features for One-Class Classification". A backbone's tail is
trained to minimise

    descriptiveness(reference batch) + lambda * compactness(known batch)

By default the tail is a linear adapter alone, and ``exact`` gives the minimum with no steps.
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
from openset.methods.doc.exact import solve
from openset.methods.doc.reference import checked_overlaps, read_reference
from openset.methods.doc.settings import DocSettings, TailSettings
from openset.methods.frozen import PAPER_PRESET
from openset.methods.method import Method, Preset, fitted, pretrained_presets
from openset.modalities.modality import Modality
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import LinearMap, Mapped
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
_SOLVABLE = {"optimiser": "auto", "depth": 1, "layer": "fc7", "compact": "features", "views": 1}
_OF_STEPS = {"steps", "batch", "rate", "weight_decay", "low_memory"}
_ANCHOR = 2


class Binary(Method):
    settings: ClassVar[type[TailSettings]] = TailSettings
    presets = pretrained_presets(
        Preset("knn", "knn"), paper=replace(PAPER_PRESET, settings=_PAPER_TAIL)
    )
    trainer = "openset.methods.doc.training:train_binary"

    def takes(self, modality: type[Modality]) -> bool:
        return modality.pixels

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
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
        if settings.reference_folder is not None:  # so that it is refused before the long work
            find_classes(settings.reference_folder, FileSelector(modality), pooled=True)
        whole = self.backbone(config)
        if settings.layer == "fc6" and not has_fc6(whole.spec):
            raise OpensetError(f"{whole.spec.name} has no fc6; use --set layer=fc7, AlexNet or VGG")
        trunk = trunk_of(whole, settings.depth - 1)
        return Encoder(fitted(modality, samples, config, trunk.spec.size), trunk)


class Doc(Binary):
    settings = DocSettings
    trainer = "openset.methods.doc.training:train_doc"
    presets = pretrained_presets(
        Preset("mahalanobis", "blend"), paper=replace(PAPER_PRESET, settings=_PAPER_DOC)
    )

    def trains(self, config: Config) -> bool:
        """Take steps if the loss is not quadratic, or if the user has set something of them."""
        settings = DocSettings.of(config.resolved)
        quadratic = _SOLVABLE.items() <= vars(settings).items() and settings.normalize is not False
        asked = settings.steps or settings.anchor == 0 or _OF_STEPS & config.given.keys()
        return bool(asked or not quadratic)

    def prepared(
        self, samples: Samples, encoder: Encoder, config: Config, executor: Executor
    ) -> tuple[Samples, Encoder]:
        if samples.reference is not None:  # a model's own rows, which are being corrected
            return samples, encoder
        settings = DocSettings.of(config.resolved)
        reference = read_reference(encoder, settings, executor)
        known = samples.with_embeddings(unit_length(samples.embeddings))
        kept, notes = checked_overlaps(reference, reference.embeddings, known, settings)
        features = unit_length(reference.embeddings[kept])
        losses = {"solving": _solved(known, features, settings)[1]}
        log = TrainingLog(losses, {"frozen": encoder}, None, reference[kept].sources, notes=notes)
        return replace(samples, reference=features), encoder.with_log(log)

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        recipe = super().make_scorer(known, unknown, encoder, config)
        if known.reference is None:  # the tail was trained in steps
            return recipe
        return _WithAdapter(**vars(recipe), doc=DocSettings.of(config.resolved))


@dataclass(frozen=True, kw_only=True)
class _WithAdapter(Recipe):
    """It solves for the linear adapter first, and fits the scorer on the adapted embeddings."""

    doc: DocSettings

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        assert training.reference is not None
        adapter = _solved(training, training.reference, self.doc)[0]
        adapted = training.with_embeddings(adapter(training.embeddings))
        return Mapped(**vars(adapter), inner=super().fit_plain(adapted, rng))


def _solved(
    known: Samples, reference: Floats, settings: DocSettings
) -> tuple[LinearMap, dict[str, Floats]]:
    ratio = settings.weight / (settings.anchor or _ANCHOR)
    return solve(known, reference, ratio, settings.adapter)


def has_fc6(spec: BackboneSpec) -> bool:
    return spec.architecture.startswith(("vgg", "alexnet"))

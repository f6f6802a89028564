"""A pretrained network as it is: nothing is fitted but the scorer."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from openset.base.arrays import Floats
from openset.encoders.encoder import Encoder
from openset.encoders.networks.specs import Precision
from openset.methods.method import Method, MethodSettings, Preset, pretrained_presets
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.model.model import Model
from openset.samples.outputs import SUMMARIES, VIEWS
from openset.samples.table import Samples
from openset.scorers.combined.standardized import WithStandardizing
from openset.scorers.combined.summary_distance import SummaryDistance
from openset.scorers.combined.tuned_support import TunedSupport
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.numerics.kernel import MOST_ROWS
from openset.scorers.recipe import Recipe
from openset.scorers.scorer import Scorer

# DOC's baseline, which learns from all that it is given.
PAPER_PRESET = Preset("templates", "templates", {"normalize": False, "keep_suspects": True})
_AUTO = Preset("support", "support", {"precision": "auto"})
_HANDFUL, _LARGE_CLASS = 7, 500  # independent samples
_NEAR_IDENTICAL = 0.2  # variance at unit length: parts and textures are under 0.15, photos 0.25 up


class FrozenSettings(MethodSettings):
    precision: Literal["auto", Precision] = "float32"


class Frozen(Method):
    settings = FrozenSettings
    presets = pretrained_presets(Preset("knn", "knn"), paper=PAPER_PRESET)


class Auto(Frozen):
    """The default chooses the precision and the scorer that did best on the benchmarks."""

    presets = pretrained_presets(_AUTO, best=replace(_AUTO, backbone="dinov2-base+siglip-base"))
    summaries = True

    def scorer_for(self, samples: Samples, modality: Modality, config: Config) -> str:
        """Use ``support`` for dense embeddings at unit length, if enough to set a bandwidth.

        It rests on a bounded draw, so among several large classes ``blend`` gains more from data.
        Several classes of sparse counts take ``rarity``, and a handful of pictures of one class
        take ``cosine``. One class of a table's rows takes ``knn``, which follows any shape.
        """
        independent, classes = len(np.unique(samples.groups)), samples.class_count
        outgrown = classes > 1 and independent > max(MOST_ROWS, _LARGE_CLASS * classes)
        suits = modality.dense and config.normalizes(modality)
        if suits and independent > _HANDFUL and not outgrown:
            return config.chosen_scorer
        if classes == 1 and not config.clusters:
            if modality.flag_sets() is not None:
                return "knn"
            # Mirror images, or a video's many frames, show which changes to whiten away.
            handful = len(samples) <= _HANDFUL and VIEWS not in samples.outputs
            return "cosine" if handful and suits and modality.pixels else "mahalanobis"
        return "blend" if modality.dense or independent <= _HANDFUL else "rarity"

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        """Use the summaries and any tuned blocks, or weigh a table's columns.

        A scorer that the user named gets neither.
        Views are there to forgive changes of light and framing, which the summaries would notice.
        """
        recipe = super().make_scorer(known, unknown, encoder, config)
        flag_sets = encoder.modality.flag_sets()
        if flag_sets is not None and not config.scorer:
            whiten = config.chosen_scorer == "knn"
            return WithStandardizing(**vars(recipe), flag_sets=flag_sets, whiten=whiten)
        at_hand = SUMMARIES in known.outputs and VIEWS not in known.outputs
        wanted = not config.scorer and config.normalizes(encoder.modality)
        if at_hand and wanted and can_weigh_summaries(known):
            return WithSummaries(**vars(recipe), mix=encoder.tuned_share)
        return recipe

    def advice(self, model: Model) -> list[str]:
        one_class = model.modality.pixels and len(model.classes) == 1
        if one_class and not model.is_augmented and near_identical(model.examples.embeddings):
            return [
                "These pictures are nearly alike, as of parts or a texture. To find small defects "
                "or a missing piece, fit with --method patch."
            ]
        return []


@dataclass(frozen=True, kw_only=True)
class WithSummaries(Recipe):
    """It wraps the scorer in the distance of the summaries, and mixes in any tuned features."""

    mix: float

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        frozen = SummaryDistance.around(super().fit_plain(training, rng), training, rng)
        return TunedSupport.around(frozen, training, self.mix, rng) if self.mix else frozen


def can_weigh_summaries(known: Samples) -> bool:
    """Tell whether there are enough independent pictures to fit the distance of the summaries."""
    return len(np.unique(known.groups)) > _HANDFUL


def near_identical(embeddings: Floats) -> bool:
    """Tell whether whole pictures differ so little that a defect would be a local one."""
    return bool(unit_length(embeddings).var(axis=0, ddof=1).sum() < _NEAR_IDENTICAL)

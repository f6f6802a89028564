"""The methods ``frozen`` and ``auto``, which use a pretrained network without training it.

Only the scorer is fitted. ``frozen`` always takes the same one, and ``auto``, the default method,
chooses one to suit the samples.
"""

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

# The frozen baseline of the DOC paper: raw features, with no training sample set aside.
PAPER_PRESET = Preset("templates", "templates", {"normalize": False, "keep_suspects": True})
_AUTO_PRESET = Preset("support", "support", {"precision": "auto"})
# Up to this many independent samples are too few to fit ``support`` or the summaries on.
_HANDFUL = 7
# A class counts as large if it has more independent samples than this.
_LARGE_CLASS = 500
# Pictures are nearly alike if their embeddings, at unit length, have less total variance than this.
# Parts and textures have under 0.15, and photographs have 0.25 or more.
_NEAR_IDENTICAL = 0.2


class FrozenSettings(MethodSettings):
    """The settings of the methods that run a pretrained network as it is.

    Attributes
    ----------
    precision : {"auto", "float32", "int8"}
        The type of number that the network computes in. "auto" takes int8, which is faster, for the
        backbones on which that is known to do well.
    """

    precision: Literal["auto", Precision] = "float32"


class Frozen(Method):
    """The plain baseline: a pretrained network's embeddings, scored by nearest neighbours."""

    settings = FrozenSettings
    presets = pretrained_presets(Preset("knn", "knn"), paper=PAPER_PRESET)


class Auto(Frozen):
    """The default method, which takes the precision and scorer that did best in the benchmarks."""

    presets = pretrained_presets(
        _AUTO_PRESET, best=replace(_AUTO_PRESET, backbone="dinov2-base+siglip-base")
    )
    summaries = True

    def scorer_for(self, samples: Samples, modality: Modality, config: Config) -> str:
        """Choose the scorer that suits the kind and the number of the samples.

        Dense embeddings at unit length take ``support``, if there are enough of them to set its
        bandwidth. That scorer learns from a bounded subsample, so with several large classes
        ``blend`` gains more from the data. Several classes of sparse counts take ``rarity``.

        Where ``support`` does not suit one class, a table's rows take ``knn``, which follows any
        shape. A handful of pictures take ``cosine``, and anything else takes ``mahalanobis``.
        """
        independent = len(np.unique(samples.groups))
        classes = samples.class_count
        too_many_for_support = classes > 1 and independent > max(MOST_ROWS, _LARGE_CLASS * classes)
        dense_at_unit_length = modality.dense and config.normalizes(modality)
        if dense_at_unit_length and independent > _HANDFUL and not too_many_for_support:
            return config.chosen_scorer  # the preset's, which is ``support``
        if classes == 1 and not config.clusters:
            if modality.flag_sets() is not None:  # only a table of measurements has these
                return "knn"
            # Mirror images, or a video's many frames, show which changes to whiten away.
            too_few_to_whiten = len(samples) <= _HANDFUL and VIEWS not in samples.outputs
            if too_few_to_whiten and dense_at_unit_length and modality.pixels:
                return "cosine"
            return "mahalanobis"
        return "blend" if modality.dense or independent <= _HANDFUL else "rarity"

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        """Give the recipe for fitting the scorer, with what the default adds to it.

        A table's columns are standardised first. Pictures are also scored by their summaries (see
        ``scorers/combined/summary_distance.py``), and by any blocks that ``--tune`` trained.
        Nothing is added to a scorer that the user named.

        An augmented model gets no summaries, because they react to the changes of light and framing
        that augmenting is meant to forgive.
        """
        recipe = super().make_scorer(known, unknown, encoder, config)
        # These say which coordinates are a category's one-hot flags. Only a table has them.
        flag_sets = encoder.modality.flag_sets()
        if flag_sets is not None and not config.scorer:
            whiten = config.chosen_scorer == "knn"
            return WithStandardizing(**vars(recipe), flag_sets=flag_sets, whiten=whiten)
        available = SUMMARIES in known.outputs and VIEWS not in known.outputs
        wanted = not config.scorer and config.normalizes(encoder.modality)
        if available and wanted and can_weigh_summaries(known):
            return WithSummaries(**vars(recipe), mix=encoder.tuned_share)
        return recipe

    def advice(self, model: Model) -> list[str]:
        """Suggest the method ``patch`` if the pictures of a single class are nearly alike."""
        one_class = model.modality.pixels and len(model.classes) == 1
        if one_class and not model.is_augmented and are_nearly_identical(model.examples.embeddings):
            return [
                "These pictures are nearly alike, as of parts or a texture. To find small defects "
                "or a missing piece, fit with --method patch."
            ]
        return []


@dataclass(frozen=True, kw_only=True)
class WithSummaries(Recipe):
    """A recipe that adds the evidence of the patch summaries, and of any tuned blocks, to a scorer.

    Attributes
    ----------
    mix : float
        The tuned features' share of the novelty score. It is 0 if the backbone was not tuned.
    """

    mix: float

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        frozen = SummaryDistance.around(super().fit_plain(training, rng), training, rng)
        return TunedSupport.around(frozen, training, self.mix, rng) if self.mix else frozen


def can_weigh_summaries(known: Samples) -> bool:
    """Tell whether there are enough independent pictures to fit the distance of the summaries.

    Parameters
    ----------
    known : Samples
        The training pictures. Those in one group count as one.

    Returns
    -------
    bool
        Whether there are more than a handful.
    """
    return len(np.unique(known.groups)) > _HANDFUL


def are_nearly_identical(embeddings: Floats) -> bool:
    """Tell whether pictures differ so little as wholes that a defect would be a local one.

    Parameters
    ----------
    embeddings : ndarray of shape (n_samples, n_features)
        The embeddings of the pictures of one class, at any length.

    Returns
    -------
    bool
        Whether they vary as little as pictures of one part or of one texture do.

    Examples
    --------
    >>> are_nearly_identical(np.array([[1.0, 0.0], [1.0, 0.1], [1.0, -0.1]]))
    True
    >>> are_nearly_identical(np.eye(3))
    False
    """
    return bool(unit_length(embeddings).var(axis=0, ddof=1).sum() < _NEAR_IDENTICAL)

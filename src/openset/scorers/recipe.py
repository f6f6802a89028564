"""Everything that is learned from training rows, as one step that calibration can repeat.

Clusters, mirror images, the scorer, the offsets of small classes and the examples of the unknown
are all fitted here. So none of them sees the rows that it scores for calibration.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.outputs import VIEWS
from openset.samples.splits import held_out_folds
from openset.samples.table import Samples
from openset.scorers.adjustments.class_offsets import class_offsets, small_classes
from openset.scorers.adjustments.counterexamples import with_examples
from openset.scorers.adjustments.wrappers import ByClass, with_adjustments_of
from openset.scorers.numerics.clusters import cluster
from openset.scorers.scorer import Scorer, Scores

# The training rows are split so many ways, where an adjustment needs their held-out novelty.
_INNER_FOLDS = 3
# The adjustments are fitted so many times, on top of a scorer that cross-fits itself.
_FOLDS_OF_ADJUSTMENTS = 5


@dataclass(frozen=True)
class Fitted:
    """A scorer, and the class or cluster of each row that it was fitted on.

    ``held_out`` has those rows' scores without their own fold, if the scorer cross-fits itself.
    """

    scorer: Scorer
    labels: Ints
    held_out: Scores | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to make a scorer from training rows.

    Attributes
    ----------
    kind, settings
        The scorer's class and its settings. Those of a caller's own detector are that detector.
    unknown
        The examples of the unknown, of which there may be none.
    clusters
        The number of clusters to find in place of the labels, or None to use the labels.
    """

    kind: type[Scorer]
    settings: Any
    unknown: Samples
    clusters: int | None = None

    def fit(self, training: Samples, rng: np.random.Generator) -> Fitted:
        """Fit the scorer and its adjustments on these rows alone."""
        if self.clusters:
            training = replace(training, labels=cluster(training.embeddings, self.clusters, rng))
        scorer = self.fit_plain(_with_mirror_images(training), rng)
        held_out = scorer.cross_fitted()
        if not (small_classes(training).any() or self._adds_examples):
            return Fitted(scorer, training.labels, held_out)
        if held_out:
            novelty = held_out.novelty
            held_out = self._adjusted_by_fold(scorer, training, held_out, rng)
        else:
            novelty = self._inner_novelty(scorer, training, rng)
        return Fitted(self._adjusted(scorer, training, novelty, rng), training.labels, held_out)

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        """Fit the scorer with no adjustments. A method that learns more extends this."""
        return self.kind.fit(training, self.settings, rng)

    @property
    def _adds_examples(self) -> bool:
        """Whether examples of the unknown are to be told from known rows by their embeddings."""
        return bool(len(self.unknown)) and not self.kind.faint_unknowns

    def _adjusted(
        self, scorer: Scorer, training: Samples, novelty: Floats, rng: np.random.Generator
    ) -> Scorer:
        """Add class offsets and the examples, given the training rows' held-out ``novelty``."""
        offsets = class_offsets(training, novelty)
        if offsets.any():
            scorer = ByClass(scorer, np.ones_like(offsets), offsets)
        if self._adds_examples:
            usual = novelty + offsets[training.labels]
            scorer = with_examples(scorer, training, self.unknown, usual, rng)
        return scorer

    def _inner_novelty(self, scorer: Scorer, training: Samples, rng: np.random.Generator) -> Floats:
        """Score each training row without its own fold, or as learned if its class needs it."""
        novelty = np.full(len(training), np.nan)
        for fold in held_out_folds(training, _INNER_FOLDS, rng):
            without = self.fit_plain(_with_mirror_images(training[~fold]), rng)
            novelty[fold] = without.score_outputs(training[fold].outputs).novelty
        if (needed := np.isnan(novelty)).any():
            novelty[needed] = scorer.score_outputs(training[needed].outputs).novelty
        return novelty

    def _adjusted_by_fold(
        self, scorer: Scorer, training: Samples, held_out: Scores, rng: np.random.Generator
    ) -> Scores:
        """Adjust the scores of a scorer that cross-fits itself, each fold by the other folds."""
        novelty = held_out.novelty.copy()
        for fold in held_out_folds(training, _FOLDS_OF_ADJUSTMENTS, rng):
            without = self._adjusted(scorer, training[~fold], held_out.novelty[~fold], rng)
            plain = Scores(held_out.novelty[fold], held_out.probabilities[fold])
            novelty[fold] = with_adjustments_of(without, plain, training[fold].embeddings).novelty
        return held_out._replace(novelty=novelty)


def strictest_scores(scorer: Scorer, samples: Samples) -> Scores:
    """Score the rows. One that has changed views gets the novelty of its strangest view."""
    scores = scorer.score_outputs(samples.outputs)
    if VIEWS not in samples.outputs:
        return scores
    changed = samples.outputs[VIEWS].array.swapaxes(0, 1)[1:]
    of_views = [scorer.score(view).novelty for view in changed]
    return scores._replace(novelty=np.max([scores.novelty, *of_views], axis=0))


def _with_mirror_images(samples: Samples) -> Samples:
    """Add each row's mirror image as a row of the same group, if the table has views."""
    if VIEWS not in samples.outputs:
        return samples
    both = np.concatenate([samples.embeddings, samples.outputs[VIEWS].array[:, 0]])
    return samples[np.tile(np.arange(len(samples)), 2)].with_embeddings(both)

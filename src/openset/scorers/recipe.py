"""Everything that is learned from training rows, as one step that calibration can repeat.

Clusters, mirror images, the scorer, the offsets of small classes and the examples of the unknown
are all fitted here. So none of them sees the rows that it scores for calibration.
"""

from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.settings import Settings
from openset.samples.outputs import VIEWS
from openset.samples.splits import held_out_folds
from openset.samples.table import Samples
from openset.scorers.adjustments import ByClass
from openset.scorers.class_offsets import class_offsets, small_classes
from openset.scorers.clusters import cluster
from openset.scorers.counterexamples import with_examples
from openset.scorers.scorer import Scorer, Scores

# The training rows are split so many ways, where an adjustment needs their held-out novelty.
_INNER_FOLDS = 3
# The examples of the unknown are fitted so many times, on top of a scorer that cross-fits itself.
_FOLDS_OF_EXAMPLES = 5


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
        The scorer's class and its settings.
    unknown
        The examples of the unknown, of which there may be none.
    clusters
        The number of clusters to find in place of the labels, or None to use the labels.
    """

    kind: type[Scorer]
    settings: Settings
    unknown: Samples
    clusters: int | None = None

    def fit(self, training: Samples, rng: np.random.Generator) -> Fitted:
        """Fit the scorer and its adjustments on these rows alone."""
        if self.clusters:
            training = replace(training, labels=cluster(training.embeddings, self.clusters, rng))
        scorer = self.fit_plain(_with_mirror_images(training), rng)
        if held_out := scorer.cross_fitted():
            return self._on_cross_fitted(scorer, held_out, training, rng)
        small = small_classes(training.labels)
        if not (small.any() or len(self.unknown)):
            return Fitted(scorer, training.labels)
        novelty, labels = self._inner_novelty(scorer, training, rng)
        offsets = class_offsets(novelty, labels, small)
        if offsets.any():
            scorer = ByClass(scorer, np.ones_like(offsets), offsets)
        if len(self.unknown):
            scorer = with_examples(scorer, training, self.unknown, novelty + offsets[labels], rng)
        return Fitted(scorer, training.labels)

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        """Fit the scorer with no adjustments. A method that learns more extends this."""
        return self.kind.fit(training, self.settings, rng)

    def _inner_novelty(
        self, scorer: Scorer, training: Samples, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Give the novelty and the labels of training rows, each scored without its own fold."""
        folds = held_out_folds(training, _INNER_FOLDS, rng)
        if not folds:  # each class is a single group
            return scorer.score_outputs(training.outputs).novelty, training.labels
        novelty = []
        for fold in folds:
            without = self.fit_plain(_with_mirror_images(training[~fold]), rng)
            novelty.append(without.score_outputs(training[fold].outputs).novelty)
        return np.concatenate(novelty), np.concatenate([training.labels[fold] for fold in folds])

    def _on_cross_fitted(
        self, scorer: Scorer, held_out: Scores, training: Samples, rng: np.random.Generator
    ) -> Fitted:
        """Add the examples to a scorer that is too slow to fit again, and to its own scores."""
        if not len(self.unknown):
            return Fitted(scorer, training.labels, held_out)
        novelty = held_out.novelty.copy()
        for fold in held_out_folds(training, _FOLDS_OF_EXAMPLES, rng):
            usual = held_out.novelty[~fold]
            without = with_examples(scorer, training[~fold], self.unknown, usual, rng)
            plain = Scores(held_out.novelty[fold], held_out.probabilities[fold])
            novelty[fold] = without.all_adjusted(plain, training[fold].embeddings).novelty
        final = with_examples(scorer, training, self.unknown, held_out.novelty, rng)
        return Fitted(final, training.labels, held_out._replace(novelty=novelty))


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

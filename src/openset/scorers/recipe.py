"""Everything that is learned from training rows, as one step that calibration can repeat.

Clusters, mirror images, the scorer, the offsets of small classes and the examples of the unknown
are all fitted in ``Recipe.fit``. A calibration strategy calls that without the rows that it is
about to score, so nothing that is learned here can break the false-alarm rate.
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

# The number of folds of the training rows, where an adjustment needs their held-out novelty.
_INNER_FOLDS = 3
# The number of folds in which the adjustments are cross-fitted, if the scorer cross-fits itself.
_ADJUSTMENT_FOLDS = 5


@dataclass(frozen=True)
class Fitted:
    """The result of fitting a recipe.

    Attributes
    ----------
    scorer : Scorer
        The fitted scorer, inside any adjustments.
    labels : ndarray of shape (n_samples,)
        The number of the class, or of the cluster, of each row that it was fitted on.
    held_out : Scores or None, default=None
        Those rows' scores, each made without the row's own fold, if the scorer cross-fits itself.
    """

    scorer: Scorer
    labels: Ints
    held_out: Scores | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to make a scorer from training rows.

    Attributes
    ----------
    kind : type of Scorer
        The class of the scorer to fit.
    settings : Settings or object
        The settings for its ``fit``. For a caller's own detector, this is that detector.
    unknown : Samples
        The user's examples of the unknown. The table may be empty.
    clusters : int or None, default=None
        The number of clusters to find in place of the labels, or None to use the labels.

    Examples
    --------
    >>> from openset.scorers.general.knn import Knn, KnnSettings
    >>> known = Samples.of(np.array([[0.0], [1.0], [10.0], [11.0]]), labels=["a", "a", "b", "b"])
    >>> no_examples = Samples.of(np.zeros((0, 1)))
    >>> recipe = Recipe(kind=Knn, settings=KnnSettings(neighbours=1), unknown=no_examples)
    >>> scorer = recipe.fit(known, np.random.default_rng(0)).scorer
    >>> scorer.score(np.array([[1.5], [20.0]])).novelty.tolist()
    [0.5, 9.0]
    """

    kind: type[Scorer]
    settings: Any
    unknown: Samples
    clusters: int | None = None

    def fit(self, training: Samples, rng: np.random.Generator) -> Fitted:
        """Fit the scorer and its adjustments, learning from no known rows but these.

        Parameters
        ----------
        training : Samples
            The encoded rows to learn from, with at least one of every class.
        rng : numpy.random.Generator
            The source of all random draws.

        Returns
        -------
        Fitted
            The scorer, wrapped in offsets if some classes are small, and in a regression if there
            are examples of the unknown.
        """
        if self.clusters:
            training = replace(training, labels=cluster(training.embeddings, self.clusters, rng))
        scorer = self.fit_plain(_with_mirror_images(training), rng)
        held_out = scorer.cross_fitted()
        if not (small_classes(training).any() or self._adds_examples):
            return Fitted(scorer, training.labels, held_out)
        if held_out:
            novelty = held_out.novelty
            held_out = self._cross_fit_adjustments(scorer, training, held_out, rng)
        else:
            novelty = self._inner_novelty(scorer, training, rng)
        adjusted = self._add_adjustments(scorer, training, novelty, rng)
        return Fitted(adjusted, training.labels, held_out)

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        """Fit the scorer with no adjustments. A method that learns more overrides this.

        Parameters
        ----------
        training : Samples
            The rows to learn from, with any clusters as their labels and any mirror images as rows.
        rng : numpy.random.Generator
            The source of all random draws.

        Returns
        -------
        Scorer
            The fitted scorer.
        """
        return self.kind.fit(training, self.settings, rng)

    @property
    def _adds_examples(self) -> bool:
        """Whether examples of the unknown are to be told from known rows by their embeddings."""
        return bool(len(self.unknown)) and not self.kind.faint_unknowns

    def _add_adjustments(
        self, scorer: Scorer, training: Samples, novelty: Floats, rng: np.random.Generator
    ) -> Scorer:
        """Wrap the scorer in class offsets and the examples of the unknown.

        ``novelty`` holds each training row's score from a scorer that did not see it.
        """
        offsets = class_offsets(training, novelty)
        if offsets.any():
            scorer = ByClass(scorer, gains=np.ones_like(offsets), offsets=offsets)
        if self._adds_examples:
            known_novelty = novelty + offsets[training.labels]
            scorer = with_examples(scorer, training, self.unknown, known_novelty, rng)
        return scorer

    def _inner_novelty(self, scorer: Scorer, training: Samples, rng: np.random.Generator) -> Floats:
        """Score each training row with a scorer that was fitted without its fold.

        A row that its class cannot spare is in no fold, and is scored by ``scorer``, which saw it.
        """
        novelty = np.full(len(training), np.nan)
        for fold in held_out_folds(training, _INNER_FOLDS, rng):
            without_fold = self.fit_plain(_with_mirror_images(training[~fold]), rng)
            novelty[fold] = without_fold.score_outputs(training[fold].outputs).novelty
        in_no_fold = np.isnan(novelty)
        if in_no_fold.any():
            novelty[in_no_fold] = scorer.score_outputs(training[in_no_fold].outputs).novelty
        return novelty

    def _cross_fit_adjustments(
        self, scorer: Scorer, training: Samples, held_out: Scores, rng: np.random.Generator
    ) -> Scores:
        """Adjust the held-out scores of a scorer that cross-fits itself.

        The adjustments are learned too, so each fold gets those that were fitted on the other
        folds.
        """
        novelty = held_out.novelty.copy()
        for fold in held_out_folds(training, _ADJUSTMENT_FOLDS, rng):
            without_fold = self._add_adjustments(
                scorer, training[~fold], held_out.novelty[~fold], rng
            )
            plain = Scores(held_out.novelty[fold], held_out.probabilities[fold])
            adjusted = with_adjustments_of(without_fold, plain, training[fold].embeddings)
            novelty[fold] = adjusted.novelty
        return held_out._replace(novelty=novelty)


def strictest_scores(scorer: Scorer, samples: Samples) -> Scores:
    """Score calibration rows, giving each the novelty of its strangest view.

    A few pictures do not show how much new ones will vary. Scoring changed views of them too raises
    the threshold to allow for that. Rows without views are scored as usual.

    Parameters
    ----------
    scorer : Scorer
        The fitted scorer.
    samples : Samples
        The encoded rows, whose outputs may include the embeddings of changed views.

    Returns
    -------
    Scores
        The highest novelty of each row and its changed views. All else is of the unchanged row.
    """
    scores = scorer.score_outputs(samples.outputs)
    if VIEWS not in samples.outputs:
        return scores
    # The first view is the mirror image, which is learned from and not scored.
    changed_views = samples.outputs[VIEWS].array.swapaxes(0, 1)[1:]
    novelty_of_views = [scorer.score(view).novelty for view in changed_views]
    return scores._replace(novelty=np.max([scores.novelty, *novelty_of_views], axis=0))


def _with_mirror_images(samples: Samples) -> Samples:
    """Add each row's mirror image as a row of the same group, if the table has views."""
    if VIEWS not in samples.outputs:
        return samples
    mirror_images = samples.outputs[VIEWS].array[:, 0]
    embeddings = np.concatenate([samples.embeddings, mirror_images])
    every_row_twice = np.tile(np.arange(len(samples)), 2)
    return samples[every_row_twice].with_embeddings(embeddings)

"""The ways to fit a scorer, and to score known samples with a scorer that did not see them.

The false-alarm rate holds only if no calibration row is scored by a scorer that learned from it.
So in ``HeldOut`` and ``CrossFit``, the rows that are passed to ``recipe.fit`` and the rows that its
scorer then scores are always a mask and its complement.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints, Mask
from openset.conformal.calibration import Calibration, CalibrationKind
from openset.conformal.splits import nothing_to_hold_out
from openset.samples.splits import calibration_folds
from openset.samples.table import Role, Samples
from openset.scorers.recipe import Recipe, strictest_scores
from openset.scorers.scorer import Scorer, Scores

# The numbers of folds in cross-fitting. Few samples get more and smaller folds, because it matters
# more then that a fold's scorer lacks some of them.
_FOLDS_FOR_FEW = 10
_FOLDS_FOR_MANY = 5
# From this number of samples up, they are many.
_MANY = 500


@dataclass(frozen=True)
class Scored:
    """The final scorer, and what calibration found out about each row that it was made from.

    Attributes
    ----------
    scorer : Scorer
        The scorer that the model will use.
    labels : ndarray of shape (n_samples,)
        The number of each row's class, or of its cluster.
    calibrates : ndarray of bool of shape (n_samples,)
        Whether the row was scored for calibration. The next three arrays hold only for such rows.
    novelty : ndarray of shape (n_samples,)
        The row's novelty under a scorer that did not see it, unless the fit is uncalibrated.
    closest : ndarray of shape (n_samples,)
        The class that the same scorer named for the row, or the row's cluster.
    rivalry : ndarray of shape (n_samples,)
        How well a second class fits the row under that scorer: see ``Scores.rivalry``.
    """

    scorer: Scorer
    labels: Ints
    calibrates: Mask
    novelty: Floats
    closest: Ints
    rivalry: Floats


class Strategy(ABC):
    """A way to calibrate, which decides what is fitted on which rows and what scores them.

    Attributes
    ----------
    kind : {"held-out", "cross-fit", "uncalibrated"}
        The name under which a model records the strategy.
    """

    kind: ClassVar[CalibrationKind]

    @abstractmethod
    def fit(self, recipe: Recipe, samples: Samples, seed: int) -> Scored:
        """Fit the final scorer, and score the rows that are to calibrate it.

        Parameters
        ----------
        recipe : Recipe
            How to make a scorer from some of the rows. It may be fitted several times.
        samples : Samples
            The encoded rows of the known classes, with their roles.
        seed : int
            The seed of the folds and of the scorers' random draws.

        Returns
        -------
        Scored
            The scorer, and the calibration rows' scores.

        Raises
        ------
        OpensetError
            If the rows are to be cross-fitted, but no class can spare one.
        """


class HeldOut(Strategy):
    """Split conformal prediction: fit the scorer once, without the rows that are to calibrate."""

    kind = "held-out"

    def fit(self, recipe: Recipe, samples: Samples, seed: int) -> Scored:
        held_out = samples.roles == Role.CALIBRATION
        with progress.task("Calibrating"):
            fitted = recipe.fit(samples[~held_out], np.random.default_rng(seed))
            scores = strictest_scores(fitted.scorer, samples[held_out])
        novelty = np.zeros(len(samples))
        novelty[held_out] = scores.novelty
        closest = samples.labels.copy()
        closest[~held_out] = fitted.labels
        closest[held_out] = scores.closest
        rivalry = np.zeros(len(samples))
        rivalry[held_out] = scores.rivalry
        # A held-out row took no part in the clustering, so it joins its closest cluster.
        labels = closest if recipe.clusters else samples.labels
        return Scored(fitted.scorer, labels, held_out, novelty, closest, rivalry)


class CrossFit(Strategy):
    """Cross-fitting: fit on all the rows, and again without each fold to score that fold.

    No sample is spent on calibration alone. A fold's scorer knows a little less than the final one,
    so the false-alarm rate errs on the low side.
    """

    kind = "cross-fit"

    def fit(self, recipe: Recipe, samples: Samples, seed: int) -> Scored:
        count = _FOLDS_FOR_FEW if len(samples) < _MANY else _FOLDS_FOR_MANY
        rng = np.random.default_rng(seed)
        folds = calibration_folds(samples, count, rng)
        if not folds:
            raise nothing_to_hold_out()
        novelty = np.zeros(len(samples))
        closest = samples.labels.copy()
        rivalry = np.zeros(len(samples))
        with progress.task("Calibrating", len(folds) + 1) as advance:
            final = recipe.fit(samples, rng)
            advance()
            for fold in folds:
                if final.held_out:  # the scorer has cross-fitted itself
                    all_scores = final.held_out
                    scores = Scores(all_scores.novelty[fold], all_scores.probabilities[fold])
                else:
                    without_fold = recipe.fit(samples[~fold], rng).scorer
                    scores = strictest_scores(without_fold, samples[fold])
                novelty[fold] = scores.novelty
                closest[fold] = scores.closest
                rivalry[fold] = scores.rivalry
                advance()
        if recipe.clusters:  # each fold numbers its clusters in its own way
            closest = final.labels
        in_a_fold = np.any(folds, axis=0)
        calibrates = in_a_fold & (samples.roles != Role.CORRECTION)
        return Scored(final.scorer, final.labels, calibrates, novelty, closest, rivalry)


class Uncalibrated(Strategy):
    """Score the training rows with the scorer that learned them, which promises no rate."""

    kind = "uncalibrated"

    def fit(self, recipe: Recipe, samples: Samples, seed: int) -> Scored:
        with progress.task("Calibrating"):
            fitted = recipe.fit(samples, np.random.default_rng(seed))
            scores = strictest_scores(fitted.scorer, samples)
        novelty = scores.novelty if len(samples) > 1 else np.array([fitted.scorer.lone_novelty()])
        calibrates = samples.roles != Role.CORRECTION
        closest = scores.closest
        return Scored(fitted.scorer, fitted.labels, calibrates, novelty, closest, scores.rivalry)


def choose_strategy(samples: Samples, *, uncalibrated: bool) -> Strategy:
    """Choose the strategy that suits the roles of the rows.

    Parameters
    ----------
    samples : Samples
        The rows to fit on, after ``assign_roles``.
    uncalibrated : bool
        Whether the user asked to do without calibration.

    Returns
    -------
    Strategy
        ``HeldOut`` if some rows have the role of calibrating. Otherwise ``CrossFit``, or
        ``Uncalibrated`` if that was asked for or there is only one row.
    """
    if (samples.roles == Role.CALIBRATION).any():
        return HeldOut()
    if uncalibrated or len(samples) == 1:
        return Uncalibrated()
    return CrossFit()


def calibration_of(
    samples: Samples,
    scored: Scored,
    kind: CalibrationKind,
    *,
    per_class: bool,
    removal_risk: float = 0,
) -> Calibration:
    """Collect the scores of the rows that calibrate, with each set of near-copies counted once.

    Parameters
    ----------
    samples : Samples
        The rows that the strategy was given.
    scored : Scored
        What the strategy returned for those rows.
    kind : {"held-out", "cross-fit", "uncalibrated"}
        The strategy's ``kind``.
    per_class : bool
        Whether the false-alarm rate is to hold within each class.
    removal_risk : float, default=0
        The share of known samples that may have been mistaken for strays, and left out.

    Returns
    -------
    Calibration
        The scores that new samples will be ranked among.
    """
    rows = np.flatnonzero(scored.calibrates)
    rows = rows[rows_counted_once(samples[rows])]
    return Calibration(
        scores=scored.novelty[rows],
        labels=scored.labels[rows],
        groups=samples.groups[rows],
        kind=kind,
        closest=scored.closest[rows] if per_class else None,
        rivalries=scored.rivalry[rows],
        removal_risk=removal_risk,
    )


def rows_counted_once(samples: Samples) -> Ints:
    """Choose the rows that count in a calibration, so that near-copies count only once.

    Parameters
    ----------
    samples : Samples
        The rows that were scored for calibration.

    Returns
    -------
    ndarray of shape (n_chosen,)
        The row numbers, in rising order. They are the first row of each set of near-copies within a
        class, and every row of a group that the user named.
    """
    class_and_group = samples.labels * (samples.groups.max() + 1) + samples.groups
    _, first_rows = np.unique(class_and_group, return_index=True)
    in_named_groups = np.flatnonzero(samples.group_keys)
    return np.union1d(first_rows, in_named_groups)

"""The ways to fit a scorer and to score known samples with one that did not see them."""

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

# The fewer the samples, the more it matters that a fold's scorer lacks some of them.
_FOLDS_FOR_FEW = 10
_FOLDS_FOR_MANY = 5
_MANY = 500


@dataclass(frozen=True)
class Scored:
    """A final scorer, and what is known of each row of the table that it was made from.

    Attributes
    ----------
    labels
        The row's class, or its cluster.
    calibrates
        Whether the row was scored for calibration. The next three columns hold only for such rows.
    novelty, closest, rivalry
        Its novelty, its closest class and how well a second class fits it, under a scorer that did
        not see it.
    """

    scorer: Scorer
    labels: Ints
    calibrates: Mask
    novelty: Floats
    closest: Ints
    rivalry: Floats


class Strategy(ABC):
    """It decides which scorer scores which rows."""

    kind: ClassVar[CalibrationKind]

    @abstractmethod
    def fit(self, recipe: Recipe, samples: Samples, seed: int) -> Scored:
        """Fit the final scorer, and score the rows that are to calibrate it."""


class HeldOut(Strategy):
    """The scorer is fitted once, and the rows whose role is to calibrate are kept from it."""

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
        labels = closest if recipe.clusters else samples.labels
        return Scored(fitted.scorer, labels, held_out, novelty, closest, rivalry)


class CrossFit(Strategy):
    """The scorer is fitted on all the rows, and again without each fold to score that fold.

    A fold's scorer knows a little less than the final one, so the rate errs on the low side.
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
                if final.held_out:
                    every = final.held_out
                    scores = Scores(every.novelty[fold], every.probabilities[fold])
                else:
                    scores = strictest_scores(recipe.fit(samples[~fold], rng).scorer, samples[fold])
                novelty[fold] = scores.novelty
                closest[fold] = scores.closest
                rivalry[fold] = scores.rivalry
                advance()
        if recipe.clusters:  # each fold numbers its clusters in its own way
            closest = final.labels
        calibrates = np.any(folds, axis=0) & (samples.roles != Role.CORRECTION)
        return Scored(final.scorer, final.labels, calibrates, novelty, closest, rivalry)


class Uncalibrated(Strategy):
    """The training rows are scored by the scorer that learned them, so no rate is promised."""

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
    """Hold rows out if some have that role. Otherwise cross-fit, unless that is not wanted."""
    if (samples.roles == Role.CALIBRATION).any():
        return HeldOut()
    return Uncalibrated() if uncalibrated or len(samples) == 1 else CrossFit()


def calibration_of(
    samples: Samples,
    scored: Scored,
    kind: CalibrationKind,
    *,
    per_class: bool,
    removal_risk: float = 0,
) -> Calibration:
    """Collect the scores of the rows that calibrate, with each set of near-copies counted once."""
    rows = np.flatnonzero(scored.calibrates)
    rows = rows[one_of_each(samples[rows])]
    return Calibration(
        scores=scored.novelty[rows],
        labels=scored.labels[rows],
        groups=samples.groups[rows],
        kind=kind,
        closest=scored.closest[rows] if per_class else None,
        rivalries=scored.rivalry[rows],
        removal_risk=removal_risk,
    )


def one_of_each(samples: Samples) -> Ints:
    """Choose the first row of each set of near-copies in a class, and all of a user's group."""
    sets = samples.labels * (samples.groups.max() + 1) + samples.groups
    firsts = np.unique(sets, return_index=True)[1]
    return np.union1d(firsts, np.flatnonzero(samples.group_keys))

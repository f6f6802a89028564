"""Making samples stranger where they resemble examples of the unknown, or strays.

A kernel ridge regression tells those from the known samples, and its output is added to novelty.
Each calibration row gets the output of the regression without its own group, as a new sample does.

Faulty parts differ too little from good ones for that. Their examples give Fisher's discriminant
instead, (S + diag S)^-1 d: S is the known samples' covariance, and d the examples' mean direction
from their class. Its output is added at about the spread of novelty, as far as it also holds for
each example when that one is left out.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.samples.splits import held_out_folds, representatives, subsample
from openset.samples.table import Samples
from openset.scorers.adjustments import Counterexamples, Discriminant
from openset.scorers.geometry import unit_length
from openset.scorers.neighbours import Neighbours
from openset.scorers.ridge import MOST_POINTS, KernelRidge
from openset.scorers.scorer import Scorer

_STRENGTH, _HALF_TRUSTED = 12, 10  # standard deviations of novelty; samples a class
_RIDGE, _WIDTH = 0.1, 0.5
_PIN = 0.25  # of the distance to the nearest known sample
_FOLDS, _CLEAR = 10, 2  # standard deviations by which examples stand out, for the full weight


@dataclass(frozen=True)
class Repelling:
    """A scorer, the rows that it was fitted on, and the novelty of those that calibrate it."""

    scorer: Scorer
    training: Samples
    scored: Samples
    novelty: Floats

    def strays(self, strays: Samples, rng: np.random.Generator) -> Self:
        """Where many strays are found, others of their kinds have gone unnoticed.

        The strength grows with the share that was found, from what a clean folder shows by chance.
        """
        share = len(strays) / (self.training.counts.sum() + len(strays))
        strength = np.clip((share - 0.015) / 0.02, 0, 1) * 3 * min(self.training.class_count, 2)
        if not strength or len(strays) < 2:
            return self
        layer, novelty = self._regressed(strays, strength, rng, 0.5, 1)
        return replace(self, scorer=layer, novelty=novelty)

    def examples(self, unknown: Samples, rng: np.random.Generator) -> Self:
        """Each example also gets a narrow peak, so that it is unknown wherever it lies."""
        if not len(unknown):
            return self
        trust = 1 / (1 + (_HALF_TRUSTED / np.median(np.bincount(self.training.labels))) ** 2)
        if self.scorer.faint_unknowns:
            inner, novelty = self._discriminated(unknown, trust, rng)
            layer = Counterexamples(inner, unknown.embeddings[:0], np.zeros(0), np.zeros(0))
        else:
            layer, novelty = self._regressed(unknown, _STRENGTH * trust, rng, _RIDGE, _WIDTH)
        pins = unknown[subsample(0 * unknown.labels, rng, MOST_POINTS)].embeddings
        gaps = [Neighbours(t.embeddings).nearest(pins)[0] for t in (self.training, self.scored)]
        height = 2 * (novelty.max() - min(0, novelty.min())) or 1
        layer = Counterexamples(
            layer.inner,
            np.concatenate([layer.points, pins]),
            np.append(layer.weights, np.full(len(pins), height)),
            np.append(layer.bandwidths, (_PIN * np.minimum(*gaps)) ** 2 + 1e-30),
        )
        return replace(self, scorer=layer, novelty=novelty)

    def _discriminated(
        self, unknown: Samples, trust: float, rng: np.random.Generator
    ) -> tuple[Scorer, Floats]:
        known, scored = self.training, self.scored
        centres = known.centroids()
        gaps = (
            unknown.embeddings - centres[Neighbours(centres).nearest(unknown.embeddings)[1][:, 0]]
        )
        added, folds = np.zeros(len(scored)), held_out_folds(scored, _FOLDS, rng)
        for fold in folds:
            others = known[~np.isin(known.groups, scored.groups[fold])]
            direction = _pulls(others if len(others) else known, centres, gaps).mean(axis=0)
            direction /= np.linalg.norm(direction) or 1
            added[fold] = (scored.embeddings[fold] - centres.mean(axis=0)) @ direction
        pulls = _pulls(known, centres, gaps)
        without = unit_length(pulls.sum(axis=0) - pulls)  # for each example, from the others
        direction = unit_length(pulls.mean(axis=0, keepdims=True))[0]
        if not (spread := _spread(added)):
            return self.scorer, self.novelty
        clearness = np.median((without * gaps).sum(axis=1)) / spread / _CLEAR
        gain = trust * np.clip(clearness, 0, 1) * _spread(self.novelty) / spread
        offset = np.array(-gain * centres.mean(axis=0) @ direction)
        return Discriminant(self.scorer, gain * direction, offset), self.novelty + gain * added

    def _regressed(
        self, others: Samples, strength: float, rng: np.random.Generator, ridge: float, width: float
    ) -> tuple[Counterexamples, Floats]:
        others = others[subsample(0 * others.labels, rng, MOST_POINTS // 4)]
        known = self.training[representatives(self.training, rng, MOST_POINTS - len(others))]
        points = np.concatenate([known.embeddings, others.embeddings])
        targets = (np.arange(len(points)) >= len(known))[:, None] * strength * self.novelty.std()
        fitted = KernelRidge(points, known.groups, ridge, width)
        added = fitted.held_out(targets, self.scored.embeddings, self.scored.groups)[:, 0]
        bandwidths = np.full(len(points), fitted.bandwidth)
        layer = Counterexamples(self.scorer, points, fitted.weights(targets)[:, 0], bandwidths)
        return layer, self.novelty + added.clip(0)


def _pulls(known: Samples, centres: Floats, gaps: Floats) -> Floats:
    """Give the discriminant that each example would give alone."""
    residuals = known.embeddings - centres[known.labels]
    scales = residuals.std(axis=0) + 1e-3 * residuals.std() + 1e-30
    covariance = (residuals / scales).T @ (residuals / scales) / len(residuals)
    covariance.flat[:: len(covariance) + 1] += 1
    pulls: Floats = np.linalg.solve(covariance, unit_length(gaps / scales).T).T / scales
    return pulls


def _spread(values: Floats) -> float:
    """Estimate a standard deviation that a few odd values do not move."""
    return float(np.diff(np.quantile(values, [0.16, 0.84]))[0] / 2)

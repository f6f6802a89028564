"""Making samples stranger where they resemble examples of the unknown, or strays.

A kernel ridge regression tells those from the known samples, and its output is added to novelty.
Each calibration row gets the output of the regression without its own group, as a new sample does.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.samples.splits import representatives, subsample
from openset.samples.table import Samples
from openset.scorers.adjustments import Counterexamples
from openset.scorers.neighbours import Neighbours
from openset.scorers.ridge import MOST_POINTS, KernelRidge
from openset.scorers.scorer import Scorer

_STRENGTH, _HALF_TRUSTED = 12, 10  # standard deviations of novelty; samples a class
_RIDGE, _WIDTH = 0.1, 0.5
_PIN = 0.25  # of the distance to the nearest known sample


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
        size = np.median(np.bincount(self.training.labels))
        strength = _STRENGTH / (1 + (_HALF_TRUSTED / size) ** 2)
        layer, novelty = self._regressed(unknown, strength, rng, _RIDGE, _WIDTH)
        pins = unknown[subsample(0 * unknown.labels, rng, MOST_POINTS)].embeddings
        gaps = [Neighbours(t.embeddings).nearest(pins)[0] for t in (self.training, self.scored)]
        height = 2 * (novelty.max() - min(0, novelty.min())) or 1
        layer = Counterexamples(
            self.scorer,
            np.concatenate([layer.points, pins]),
            np.append(layer.weights, np.full(len(pins), height)),
            np.append(layer.bandwidths, (_PIN * np.minimum(*gaps)) ** 2 + 1e-30),
        )
        return replace(self, scorer=layer, novelty=novelty)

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

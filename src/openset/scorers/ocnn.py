"""The one-class neural network of Chalapathy, Menon and Chawla, over all classes together.

With outputs y = w' sigmoid(V x), it minimises

    |w|^2 / 2 + |V|^2 / 2 + mean(max(0, r - y)) / nu - r

and r is reset to the nu-quantile of the outputs at each step. Novelty is r - y. It parts the data
from the origin, so a sample far out on the data's own side looks normal. The class is that of the
nearest mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from openset.base.arrays import Floats
from openset.samples.table import Samples
from openset.scorers.centroid import Centroid
from openset.scorers.kernel import kernel_rows
from openset.scorers.scorer import Scorer, Scores, SlackSettings

_STEPS = 200


class OcnnSettings(SlackSettings):
    units: int = Field(32, ge=1, le=4096)


@dataclass(frozen=True)
class OneClassNetwork(Scorer):
    settings = OcnnSettings

    hidden: Floats  # V: (width, units)
    output: Floats  # w
    level: Floats  # r
    centroid: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: OcnnSettings, rng: np.random.Generator) -> Self:
        rows = kernel_rows(samples, rng).embeddings.astype(np.float64)
        scale = np.sqrt((rows**2).sum(axis=1).mean()) or 1.0
        rows /= scale
        hidden = rng.normal(0, 0.1, (rows.shape[1], settings.units))
        output = rng.normal(0, 0.1, settings.units)
        # The hinge weighs the lowest nu n outputs alike, and the one at r by what is left over.
        by_rank = np.diff(np.minimum(np.arange(len(rows) + 1) / (settings.nu * len(rows)), 1))
        by_rank = by_rank[by_rank > 0]
        for step in range(_STEPS):
            units = _sigmoid(rows @ hidden)
            low = np.argsort(units @ output, kind="stable")[: len(by_rank)]
            slopes = by_rank[:, None] * units[low] * (1 - units[low]) * output
            learning_rate = 2 / (step + 4)
            hidden -= learning_rate * (hidden - rows[low].T @ slopes)
            output -= learning_rate * (output - by_rank @ units[low])
        level = np.quantile(_sigmoid(rows @ hidden) @ output, settings.nu)
        return cls(hidden / scale, output, np.array(level), Centroid.fit(samples, settings, rng))

    def score(self, features: Floats) -> Scores:
        novelty = self.level - _sigmoid(features @ self.hidden) @ self.output
        return Scores(novelty, self.centroid.score(features).probabilities)


def _sigmoid(values: Floats) -> Floats:
    levels: Floats = (1 + np.tanh(values / 2)) / 2
    return levels

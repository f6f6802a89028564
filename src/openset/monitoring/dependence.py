"""How many independent samples a batch amounts to, if it has near-copies or is a time series."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.scorers.numerics.neighbours import Neighbours


@dataclass(frozen=True)
class Dependence:
    """The ways in which the samples of a batch repeat one another."""

    near_copies: Mask  # square: true for each pair that is nearly the same, and on the diagonal
    variance_inflation: float = 1.0  # of a mean, from the correlation between successive samples

    @classmethod
    def of(cls, embeddings: Floats, radius: float, series: Floats | None = None) -> Self:
        """Take samples within ``radius`` of one another for near-copies.

        If the samples came in order of time, ``series`` holds a value for each, from which their
        autocorrelation is estimated.
        """
        blocks = Neighbours(embeddings).squared_distances(embeddings)
        near_copies = np.concatenate([squared <= radius**2 for _, squared in blocks])
        np.fill_diagonal(near_copies, True)
        return cls(near_copies, 1.0 if series is None else autocorrelation_inflation(series))

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.near_copies[np.ix_(rows, rows)], self.variance_inflation)

    def effective_sample_size(self) -> float:
        """Count the independent samples whose mean would vary as much as the mean of these."""
        count = len(self.near_copies)
        return float(count**2 / self.near_copies.sum() / self.variance_inflation)

    def groups(self) -> Ints:
        """Give each sample the number of its first near-copy, which may be its own."""
        first_copies: Ints = self.near_copies.argmax(axis=1)
        return first_copies


def autocorrelation_inflation(series: Floats) -> float:
    """Give (1 + r) / (1 - r), where r is the correlation between successive values.

    In a first-order autoregression, the variance of the mean is larger by this factor. r comes from
    von Neumann's ratio, and a negative r counts as 0.
    """
    mean_squared_step = (np.diff(series) ** 2).mean()
    if not mean_squared_step:
        return 1.0
    correlation = max(0.0, float(1 - mean_squared_step / (2 * series.var())))
    return (1 + correlation) / (1 - correlation)

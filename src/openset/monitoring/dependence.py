"""How many independent samples a batch amounts to, if it has near-copies or is a time series."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.scorers.numerics.neighbours import Neighbours


@dataclass(frozen=True)
class Dependence:
    """The ways in which the samples of a batch repeat one another.

    Indexing it with row numbers gives the dependence among those samples alone.

    Attributes
    ----------
    near_copies : ndarray of bool of shape (n_samples, n_samples)
        True for each pair of samples that are nearly the same, and on the diagonal.
    variance_inflation : float, default=1.0
        The factor by which correlation between successive samples raises the variance of a mean.

    Examples
    --------
    Two pairs of near-copies amount to two independent samples.

    >>> embeddings = np.array([[0.0], [0.1], [5.0], [5.1]])
    >>> Dependence.of(embeddings, radius=1.0).effective_sample_size()
    2.0
    """

    near_copies: Mask
    variance_inflation: float = 1.0

    @classmethod
    def of(cls, embeddings: Floats, radius: float, series: Floats | None = None) -> Self:
        """Find the near-copies in a batch, and the correlation between successive samples.

        Parameters
        ----------
        embeddings : ndarray of shape (n_samples, n_features)
            The batch's embeddings.
        radius : float
            The distance within which two samples are near-copies.
        series : ndarray of shape (n_samples,) or None, default=None
            A value for each sample in order of time, from which the autocorrelation is estimated.
            None means that the order of the samples tells nothing.

        Returns
        -------
        Dependence
            Both kinds of dependence in this batch.
        """
        blocks = Neighbours(embeddings).squared_distances(embeddings)
        near_copies = np.concatenate([squared <= radius**2 for _, squared in blocks])
        np.fill_diagonal(near_copies, True)
        if series is None:
            return cls(near_copies)
        return cls(near_copies, autocorrelation_inflation(series))

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.near_copies[np.ix_(rows, rows)], self.variance_inflation)

    def effective_sample_size(self) -> float:
        """Count the independent samples whose mean would vary as much as the mean of these.

        Returns
        -------
        float
            The effective sample size. It is ``n_samples`` if nothing repeats, and less otherwise.
        """
        count = len(self.near_copies)
        return float(count**2 / self.near_copies.sum() / self.variance_inflation)

    def groups(self) -> Ints:
        """Group the samples with their near-copies.

        Returns
        -------
        ndarray of shape (n_samples,)
            For each sample, the row number of its first near-copy, which may be the sample itself.
        """
        first_copies: Ints = self.near_copies.argmax(axis=1)
        return first_copies


def autocorrelation_inflation(series: Floats) -> float:
    """Estimate by what factor autocorrelation raises the variance of a series' mean.

    In a first-order autoregression the factor is (1 + r) / (1 - r), where r is the correlation
    between successive values. r comes from von Neumann's ratio, and a negative r counts as 0.

    Parameters
    ----------
    series : ndarray of shape (n_samples,)
        At least two values, in order of time.

    Returns
    -------
    float
        The factor, which is at least 1. It is 1 for a constant series.
    """
    mean_squared_step = (np.diff(series) ** 2).mean()
    if not mean_squared_step:
        return 1.0
    correlation = max(0.0, float(1 - mean_squared_step / (2 * series.var())))
    return (1 + correlation) / (1 - correlation)

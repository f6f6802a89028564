"""Where the scores of a batch fall among the scores of known samples.

A sample's rank u runs from 0, for the most ordinary, to 1, for the strangest. It is taken among the
known scores of the sample's closest class, so the proportions of the classes do not matter. For a
new known sample u is uniform.

A finite set of scores only places u in an interval: with n known scores, of which k are lower, u
lies between k / (n + 1) and (k + 1) / (n + 1). Ties widen the interval. Everything here treats u as
uniform within it.

These ranks run the other way from those of ``conformal.ranks``, where the strangest comes first.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.calibration import Calibration

_ALL_CLASSES = -1  # the stratum of a sample that is ranked among the scores of every class

# Storey's estimate takes the ranks below a cut-off for those of known samples. The high cut-off is
# the less noisy, and the low one also counts unknowns that are only a little strange.
_STOREY_CUTOFFS = (0.75, 0.9)


def effective_sample_size(groups: Ints) -> float:
    """Compute Kish's effective size of a sample in which the members of a group are all alike.

    Parameters
    ----------
    groups : ndarray of shape (n_samples,)
        The number of each sample's group.

    Returns
    -------
    float
        The number of independent samples whose mean would vary as much. It is the number of groups
        if they are of one size, and less otherwise.

    Examples
    --------
    >>> effective_sample_size(np.array([0, 0, 0, 1]))
    1.6
    """
    _, sizes = np.unique(groups, return_counts=True)
    return float(len(groups) ** 2 / (sizes**2).sum())


@dataclass(frozen=True)
class Ranks:
    """The interval that holds each sample's rank, and what the sample was ranked among.

    Indexing it with row numbers gives the ranks of those samples alone.

    Attributes
    ----------
    low : ndarray of shape (n_samples,)
        The lower end of the interval that holds each sample's rank u, which is at least 0.
    high : ndarray of shape (n_samples,)
        The upper end of that interval, which is at most 1.
    strata : ndarray of shape (n_samples,)
        The class whose known scores each sample was ranked among, or -1 for those of all classes.
    stratum_sizes : ndarray of shape (n_samples,)
        The effective sample size of those known scores.
    """

    low: Floats
    high: Floats
    strata: Ints
    stratum_sizes: Floats

    @classmethod
    def of(cls, scores: Floats, classes: Ints, known: Calibration, min_class_size: int = 1) -> Self:
        """Rank each score of a batch among the known scores of its class.

        Parameters
        ----------
        scores : ndarray of shape (n_samples,)
            The batch's scores, which are higher for stranger samples.
        classes : ndarray of shape (n_samples,)
            The number of the class that each sample is closest to.
        known : Calibration
            The same kind of score for known samples, with their classes and groups.
        min_class_size : int, default=1
            Where a class has fewer known scores than this, those of all classes are used.

        Returns
        -------
        Ranks
            An interval for each sample, in the order of ``scores``.
        """
        large_classes = np.flatnonzero(np.bincount(known.labels) >= min_class_size)
        strata = np.where(np.isin(classes, large_classes), classes, _ALL_CLASSES)
        low = np.empty(len(scores))
        high = np.empty(len(scores))
        stratum_sizes = np.empty(len(scores))
        for stratum in np.unique(strata):
            members = strata == stratum
            peers = (known.labels == stratum) | (stratum == _ALL_CLASSES)
            ordered = np.sort(known.scores[peers])
            share_lower = np.searchsorted(ordered, scores[members], "left") / len(ordered)
            share_not_higher = np.searchsorted(ordered, scores[members], "right") / len(ordered)
            size = effective_sample_size(known.groups[peers])
            # This is the module's interval, with the effective sample size as n.
            low[members] = share_lower * size / (size + 1)
            high[members] = (share_not_higher * size + 1) / (size + 1)
            stratum_sizes[members] = size
        return cls(low, high, strata, stratum_sizes)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(
            self.low[rows], self.high[rows], self.strata[rows], self.stratum_sizes[rows]
        )

    @property
    def middle(self) -> Floats:
        """The middle of each sample's interval, which is its expected rank."""
        return (self.low + self.high) / 2

    def ordinariness(self) -> Floats:
        """Measure how ordinary each sample is, as the expected value of -log(u).

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive values, whose mean is 1 for known samples and near 0 for clear unknowns.
        """
        return _mean_negative_log(self.low, self.high)

    def strangeness(self) -> Floats:
        """Measure how strange each sample is, as the expected value of -log(1 - u).

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive values, whose mean is 1 for known samples and higher for unknowns.
        """
        return _mean_negative_log(1 - self.high, 1 - self.low)

    def unknown_share(self) -> float:
        """Estimate the share of the samples that are not known ones, by Storey's method.

        Known samples spread evenly over the ranks, and unknowns seldom have a low one. So the
        number of ranks under a cut-off shows how many samples are known.

        Returns
        -------
        float
            The share, from 0 to 1.
        """
        known_shares = [self._share_below(cutoff) / cutoff for cutoff in _STOREY_CUTOFFS]
        return max(0.0, 1 - min(known_shares))

    def reference_size(self) -> float:
        """Count the known scores that a mean of these ranks effectively rests on.

        The samples of a stratum share the sampling error of its known scores.

        Returns
        -------
        float
            1 / sum of (m_c / m)^2 / n_c, where m_c of the m samples are in stratum c, and n_c is
            the effective number of its known scores.
        """
        _, first_rows, counts = np.unique(self.strata, return_index=True, return_counts=True)
        shares = counts / len(self)
        return float(1 / (shares**2 / self.stratum_sizes[first_rows]).sum())

    def _share_below(self, cutoff: float) -> float:
        """Compute the expected share of the samples whose rank is under the cut-off."""
        probabilities = np.clip((cutoff - self.low) / (self.high - self.low), 0, 1)
        return float(probabilities.mean())


def _mean_negative_log(low: Floats, high: Floats) -> Floats:
    """Give the mean of -log(x) over each interval from ``low`` to ``high``."""

    def antiderivative(x: Floats) -> Floats:
        return x - x * np.log(np.where(x > 0, x, 1))  # x log x tends to 0 with x

    return (antiderivative(high) - antiderivative(low)) / (high - low)

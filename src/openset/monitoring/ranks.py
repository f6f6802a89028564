"""Where the scores of a batch fall among the scores of known samples.

A sample's rank u runs from 0, for the most ordinary, to 1, for the strangest. It is taken among the
known scores of the sample's closest class, so the proportions of the classes do not matter. For a
new known sample u is uniform.

A finite set of scores only places u in an interval: with n known scores, of which k are lower, u
lies between k / (n + 1) and (k + 1) / (n + 1). Ties widen the interval. Everything here treats u as
uniform within it.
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
    """Give Kish's effective size of a sample in which the members of a group are all alike."""
    _, sizes = np.unique(groups, return_counts=True)
    return float(len(groups) ** 2 / (sizes**2).sum())


@dataclass(frozen=True)
class Ranks:
    """The interval that holds each sample's rank, and what the sample was ranked among."""

    low: Floats
    high: Floats
    strata: Ints  # the class whose scores the sample was ranked among
    stratum_sizes: Floats  # the effective sample size of those scores

    @classmethod
    def of(cls, scores: Floats, classes: Ints, known: Calibration, min_class_size: int = 1) -> Self:
        """Rank each score among the known scores of its class.

        Where a class has fewer than ``min_class_size`` scores, those of all classes are used.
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
        return (self.low + self.high) / 2

    def ordinariness(self) -> Floats:
        """Give the expected -log(u) of each sample. For known samples its mean is 1."""
        return _mean_negative_log(self.low, self.high)

    def strangeness(self) -> Floats:
        """Give the expected -log(1 - u) of each sample. For known samples its mean is 1."""
        return _mean_negative_log(1 - self.high, 1 - self.low)

    def unknown_share(self) -> float:
        """Give Storey's estimate of the share of the samples that are not known ones."""
        known_shares = [self._share_below(cutoff) / cutoff for cutoff in _STOREY_CUTOFFS]
        return max(0.0, 1 - min(known_shares))

    def reference_size(self) -> float:
        """Give the effective number of known scores behind a mean of these ranks.

        The samples of a stratum share the sampling error of its known scores. With m_c of the m
        samples in stratum c, whose size is n_c, that is 1 / sum of (m_c / m)^2 / n_c.
        """
        _, first_rows, counts = np.unique(self.strata, return_index=True, return_counts=True)
        shares = counts / len(self)
        return float(1 / (shares**2 / self.stratum_sizes[first_rows]).sum())

    def _share_below(self, cutoff: float) -> float:
        probabilities = np.clip((cutoff - self.low) / (self.high - self.low), 0, 1)
        return float(probabilities.mean())


def _mean_negative_log(low: Floats, high: Floats) -> Floats:
    """Give the mean of -log(x) over each interval from ``low`` to ``high``."""

    def antiderivative(x: Floats) -> Floats:
        return x - x * np.log(np.where(x > 0, x, 1))  # x log x tends to 0 with x

    return (antiderivative(high) - antiderivative(low)) / (high - low)

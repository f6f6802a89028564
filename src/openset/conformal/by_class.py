"""Mondrian conformal prediction (Vovk): ranking a score within the class that it is closest to.

A sample's rank among the n calibration samples that were closest to the same class gives the
p-value t = rank / (n + 1), which holds within that class at every rate down to 1 / (n + 1).

Below that rate the class would flag nothing at all. So a sample that is stranger than all n is
still flagged, provided that its p-value over all the classes is low enough too. That may cost one
false alarm in N + 1 for each small class, and the larger classes make up for it. With N calibration
samples in all, and n_d of them closest to class d, the p-value is therefore

    p = max(t, sum over d of max(1, t n_d) / (N + 1))

which equals t wherever every class is large enough, and holds over all the classes at any rate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.ranks import Ranking
from openset.samples.table import rows_by_class


@dataclass(frozen=True)
class RankingByClass:
    """The calibration scores, parted by the class that each sample was closest to.

    Attributes
    ----------
    scores : ndarray of shape (n_known,)
        The novelty of each calibration sample.
    closest : ndarray of shape (n_known,)
        The number of the class that the scorer named for each. The true class is not used, because
        it is not known for a new sample.
    """

    scores: Floats
    closest: Ints

    def p_values(self, novelty: Floats, closest: Ints, pooled: Floats) -> Floats:
        """Compute each new sample's p-value within the class that it is closest to.

        Parameters
        ----------
        novelty : ndarray of shape (n_samples,)
            The new samples' scores.
        closest : ndarray of shape (n_samples,)
            The number of the class that each new sample is closest to.
        pooled : ndarray of shape (n_samples,)
            Each new sample's p-value among the calibration samples of all the classes together.

        Returns
        -------
        ndarray of shape (n_samples,)
            The p of the module's formula, or the pooled p-value if that is lower and the sample is
            stranger than all of its class. A class with no calibration sample keeps the pooled one.
        """
        p_values = pooled.copy()
        for label in self._rankings.keys() & set(closest.tolist()):
            ranking = self._rankings[label]
            rows = np.flatnonzero(closest == label)
            ranks = ranking.ranks(novelty[rows])
            within = ranks / (len(ranking) + 1)
            overall = np.maximum(within, self._overall_rate(within))
            stranger_than_all = ranks == 1
            p_values[rows] = np.where(stranger_than_all, np.minimum(overall, pooled[rows]), overall)
        return p_values

    def thresholds(self, rate: float, classes: int, pooled: float) -> Floats:
        """Find each class's threshold for a false-alarm rate.

        Parameters
        ----------
        rate : float
            The share of known samples that may be flagged.
        classes : int
            The number of classes that the model has.
        pooled : float
            The threshold for the same rate among the calibration samples of all the classes
            together.

        Returns
        -------
        ndarray of shape (classes,)
            The novelty above which a sample that is closest to each class is unknown. A class that
            is too small for the rate gets its highest score or ``pooled``, whichever is higher. A
            class with no calibration sample gets ``pooled``.
        """
        thresholds = np.full(classes, pooled)
        class_rate = self._class_rate(rate)
        for label, ranking in self._rankings.items():
            rank = ranking.allowed_rank(class_rate)
            strangest = ranking.score_at(1)
            thresholds[label] = ranking.score_at(rank) if rank >= 1 else max(strangest, pooled)
        return thresholds

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        """A ranking for each class that some calibration sample was closest to, by its number."""
        members = enumerate(rows_by_class(self.closest))
        return {label: Ranking.of(self.scores[rows]) for label, rows in members if len(rows)}

    def _overall_rate(self, class_rates: Floats) -> Floats:
        """Bound the false-alarm rate over all the classes, for each rate within a class.

        This is the sum in the module's formula. Each class flags that share of its samples, or one
        sample if that is more.
        """
        class_sizes = [len(ranking) for ranking in self._rankings.values()]
        sizes, classes_of_size = np.unique(class_sizes, return_counts=True)
        flagged: Floats = np.maximum(1, np.outer(class_rates, sizes)) @ classes_of_size
        return flagged / (len(self.scores) + 1)

    def _class_rate(self, rate: float) -> float:
        """Find the rate within each class that keeps the rate over all classes to ``rate``.

        This inverts ``_overall_rate``, which is linear except for a corner at 1 / n_d for each
        class. The result is 0 if one false alarm in each class is already too many.
        """
        corners = np.unique([1.0, *(1 / len(ranking) for ranking in self._rankings.values())])
        class_rate = float(np.interp(rate, self._overall_rate(corners), corners, left=0))
        return min(rate, class_rate)

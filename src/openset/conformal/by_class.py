"""Mondrian conformal prediction (Vovk): ranking a score within the class that it is closest to.

A sample's rank among the n calibration samples that were closest to the same class gives the
p-value t = rank / (n + 1), which holds within that class at every rate down to 1 / (n + 1).

Below that rate the class would flag nothing at all. So it still flags a sample that is stranger
than all of its own, provided that the p-value over all the classes is low enough too. That may
cost one false alarm in N + 1 for each small class, and the larger classes make up for it. With
N samples in all, and n_d of them closest to class d, the p-value is therefore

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
    """The calibration scores, and the class that each of those samples was closest to."""

    scores: Floats
    closest: Ints

    def p_values(self, novelty: Floats, closest: Ints, pooled: Floats) -> Floats:
        """Give each score's p-value in its closest class. ``pooled`` has those over all classes."""
        p_values = pooled.copy()
        for label in self._rankings.keys() & set(closest.tolist()):
            ranking = self._rankings[label]
            rows = np.flatnonzero(closest == label)
            ranks = ranking.ranks(novelty[rows])
            within = ranks / (len(ranking) + 1)
            overall = np.maximum(within, self._overall_rate(within))
            p_values[rows] = np.where(ranks == 1, np.minimum(overall, pooled[rows]), overall)
        return p_values

    def thresholds(self, rate: float, classes: int, pooled: float) -> Floats:
        """Give each class's threshold for a rate. ``pooled`` is the threshold over all classes."""
        thresholds = np.full(classes, pooled)
        class_rate = self._class_rate(rate)
        for label, ranking in self._rankings.items():
            rank = ranking.allowed_rank(class_rate)
            strangest = ranking.score_at(1)
            thresholds[label] = ranking.score_at(rank) if rank >= 1 else max(strangest, pooled)
        return thresholds

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        members = enumerate(rows_by_class(self.closest))
        return {label: Ranking.of(self.scores[rows]) for label, rows in members if len(rows)}

    def _overall_rate(self, class_rates: Floats) -> Floats:
        """Bound the rate over all the classes, if each flags at a class rate or else one sample."""
        sizes, counts = np.unique([*map(len, self._rankings.values())], return_counts=True)
        flagged: Floats = np.maximum(1, np.outer(class_rates, sizes)) @ counts
        return flagged / (len(self.scores) + 1)

    def _class_rate(self, rate: float) -> float:
        """Invert ``_overall_rate``, which is linear between the rates that classes can reach."""
        corners = np.unique([1.0, *(1 / len(each) for each in self._rankings.values())])
        return min(rate, float(np.interp(rate, self._overall_rate(corners), corners, left=0)))

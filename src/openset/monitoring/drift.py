"""Testing a batch against the calibration scores, for unknowns and for drift.

    u = the sample's rank among the calibration scores of its closest class, from 0 to 1
    z(b) = (mean of u / b over the m samples with u < b, less 0.55) / sqrt(V / 12)
    V = pairs / m^2 + sum over classes of (m_c / m)^2 / (b n_c)
    unknown share = 1 - (share of the batch with u < b) / b,  the larger for b = 0.75 and 0.9

For known samples u is uniform. z is a Wilcoxon rank-sum test within classes, which forgives a mean
up to 0.55, and the share is Storey's estimate. m_c samples are closest to class c, whose
calibration scores are worth n_c independent ones. ``pairs`` counts the ordered pairs of samples
that are nearly the same, each sample with itself too, so it is m for an independent batch.

Unknowns take the highest ranks and leave the others as they were. A shift raises z(0.95), and moves
the ordinary samples too: it raises z(0.75), or their embeddings lie off the training samples in the
same direction as those of the strange samples.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.conformal.calibration import Calibration
from openset.samples.table import Role, Samples
from openset.scorers.neighbours import Neighbours, squared_lengths

Diagnosis = Literal[
    "unchanged", "unknowns", "shift", "unlike", "unclear", "too_few", "uncalibrated"
]

LEVEL, _DOUBTFUL = 0.05, 0.2  # p-values; between them, drift is neither claimed nor denied
FEWEST = 10  # independent samples in a batch
MOST_EXAMPLES = 1000
_FEWEST_CALIBRATING, _FEWEST_FOR_A_TAIL = 4, 10
_FORGIVEN = 0.05  # of the mean rank
_ORDINARY, _BULK = 0.75, 0.95
_TAILS, _FORGIVEN_IN_TAIL = (0.05, 0.15), 0.01
_NEARLY_ALL = 0.8
_WIDEST_ERROR = 0.125  # of the mean rank, past which finding nothing says nothing
_SAME = 0.5  # of the usual distance from a training sample to the next
_SPACED, _RIDGE = 64, 0.3


@dataclass(frozen=True)
class Finding:
    """``p_value`` belongs to the test for drift, and is 1 where no test can be made."""

    diagnosis: Diagnosis
    p_value: float = 1.0
    unknown_share: float | None = None
    shifted_share: float = 0.0  # what a shift adds to the estimate; ``unknown_share`` is without it

    @property
    def drifted(self) -> bool:
        return self.diagnosis in ("shift", "unlike")


@dataclass(frozen=True)
class Ranks:
    """Each sample's rank is uniform between two bounds, which few scores or ties leave wide."""

    low: Floats
    high: Floats
    strata: Ints  # the class that the sample was ranked within, or -1 for all together
    sizes: Floats  # how many independent scores that was worth

    @classmethod
    def of(cls, values: Floats, classes: Ints, among: Calibration, least: int = 1) -> "Ranks":
        """Rank within each class that has ``least`` scores, and else among all the scores."""
        enough = np.flatnonzero(np.bincount(among.labels) >= least)
        strata = np.where(np.isin(classes, enough), classes, -1)
        low, high, sizes = np.empty((3, len(values)))
        for stratum in np.unique(strata):
            ours, theirs = strata == stratum, (among.labels == stratum) | (stratum < 0)
            scores = np.sort(among.scores[theirs])
            low[ours] = np.searchsorted(scores, values[ours], "left") / len(scores)
            high[ours] = np.searchsorted(scores, values[ours], "right") / len(scores)
            sizes[ours] = _worth(among.groups[theirs])
        return cls(low * sizes / (sizes + 1), (high * sizes + 1) / (sizes + 1), strata, sizes)

    @property
    def middle(self) -> Floats:
        return (self.low + self.high) / 2

    def below(self, bound: float) -> Floats:
        """Give each sample's probability of a rank under the bound."""
        return np.clip((bound - self.low) / (self.high - self.low), 0, 1)

    def surplus(self) -> float:
        """Estimate the share of the samples that rank higher than uniform ranks would."""
        return max(0.0, *(1 - float(self.below(bound).mean()) / bound for bound in (0.75, 0.9)))

    def variance(self, weights: Floats, links: Floats, reach: float = 1) -> float:
        """Give V for a weighted mean, against that share of the calibration scores."""
        shares = weights / weights.sum()
        by_class = np.bincount(self.strata + 1, shares)[self.strata + 1]
        return float(shares @ links @ shares + shares @ (by_class / self.sizes) / reach)


@dataclass(frozen=True)
class Baseline:
    """What batches are compared with: the calibration, and some examples as the scorer saw them."""

    calibration: Calibration
    examples: Samples

    def compare(
        self, novelty: Floats, classes: Ints, embeddings: Floats, *, in_order: bool = False
    ) -> Finding:
        """Diagnose a batch. Samples that come ``in_order`` may depend on those before them."""
        if self.calibration.kind == "uncalibrated":
            return Finding("uncalibrated")
        if not len(novelty):
            return Finding("too_few")
        ranks = Ranks.of(novelty, classes, self._distinct)
        fine = Ranks.of(novelty, classes, self._distinct, _FEWEST_FOR_A_TAIL)
        share = fine.surplus()
        if len(novelty) < FEWEST or _worth(self._distinct.groups) < _FEWEST_CALIBRATING:
            return Finding("too_few", unknown_share=share)
        links = self._links(embeddings) * (_inertia(ranks.middle) if in_order else 1)
        if links.mean() > 1.001 / FEWEST:
            return Finding("too_few", unknown_share=share)
        stranger = _tilted(ranks, links, 1)
        if stranger <= LEVEL and share >= _NEARLY_ALL:
            return Finding("unlike", stranger, share)
        if (p_value := _tilted(ranks, links, _BULK)) <= LEVEL:
            moved = (
                _tilted(ranks, links, _ORDINARY),
                self._carried(ranks, links, classes, embeddings),
            )
            if (p_value := max(p_value, min(1, 2 * min(moved)))) <= LEVEL:
                shift = max(0, float(np.median(novelty) - np.median(self._distinct.scores)))
                rest = Ranks.of(novelty - shift, classes, self._distinct, _FEWEST_FOR_A_TAIL)
                return Finding("shift", p_value, rest.surplus(), share - rest.surplus())
            if p_value <= _DOUBTFUL:
                return Finding("unclear", p_value, share)
        if min(stranger, _crowded(fine, links)) <= LEVEL:
            far = (novelty > self._distinct.threshold(_TAILS[0])).mean()
            stand_out = far > 1.5 * self._distinct.expected_rate(_TAILS[0])
            return Finding("unknowns" if stand_out else "unclear", p_value, share)
        variance = ranks.variance(np.ones(len(novelty)), links)
        sure = math.sqrt(variance / 12) <= _WIDEST_ERROR
        return Finding("unchanged" if sure else "too_few", p_value, share)

    @cached_property
    def radius(self) -> float:
        """The distance within which two samples are nearly the same, as a video's frames are."""
        rows, groups = self.examples.embeddings, self.examples.groups
        some = np.arange(0, len(rows), -(-len(rows) // _SPACED))
        squared = np.concatenate([d for _, d in Neighbours(rows).squared_distances(rows[some])])
        apart = np.where(groups[some, None] == groups, np.inf, squared).min(axis=1)
        return _SAME * math.sqrt(np.median(apart))

    @cached_property
    def _distinct(self) -> Calibration:
        """The calibration without repeated rows, whose like in a batch are left out as copies."""
        whole = self.calibration
        _, kinds, counts = np.unique(whole.scores, return_inverse=True, return_counts=True)
        kept = counts[kinds] == counts.min()
        return Calibration(whole.scores[kept], whole.labels[kept], whole.groups[kept])

    def _links(self, embeddings: Floats) -> Floats:
        """Mark the pairs of samples that are nearly the same."""
        blocks = Neighbours(embeddings).squared_distances(embeddings)
        links = np.concatenate([squared <= self.radius**2 for _, squared in blocks])
        np.fill_diagonal(links, True)
        return links.astype(float)

    def _carried(self, ranks: Ranks, links: Floats, classes: Ints, embeddings: Floats) -> float:
        """Test whether the ordinary samples lie off the examples as the strange ones do.

        The direction is a ridge discriminant between the strange samples and half the examples.
        The ordinary samples are ranked along it among the other half.
        """
        examples = self.examples
        ordinary = ranks.middle <= min(_ORDINARY, float(np.median(ranks.middle)))
        other = examples.roles == Role.CALIBRATION  # a trained encoder knows the rest too well
        other = other if other.any() else np.unique(examples.groups, return_inverse=True)[1] % 2 > 0
        if _is_constant(ordinary) or _is_constant(other):
            return 1.0
        half, other_half = examples[~other], examples[other]
        rows = half.embeddings.astype(float)
        centres = np.tile(rows.mean(axis=0), (len(examples.classes), 1))
        for label in np.unique(half.labels):
            centres[label] = rows[half.labels == label].mean(axis=0)
        rows, offsets = rows - centres[half.labels], embeddings - centres[classes]
        ridge = _RIDGE * squared_lengths(rows).sum() / min(rows.shape) or 1
        way = offsets[~ordinary].mean(axis=0)
        way -= np.linalg.solve(rows @ rows.T + ridge * np.eye(len(rows)), rows @ way) @ rows
        theirs = (other_half.embeddings - centres[other_half.labels]) @ way
        among = Calibration(theirs, other_half.labels, other_half.groups)
        along = Ranks.of(offsets @ way, classes, among)
        variance = along.variance(ordinary.astype(float), links)
        return _leaning(float(along.middle[ordinary].mean()), variance)


def _tilted(ranks: Ranks, links: Floats, bound: float) -> float:
    """Test whether the ranks that lie under the bound lean upwards."""
    if not (weights := ranks.below(bound)).any():
        return 1.0
    mean = np.average((ranks.low + ranks.high.clip(max=bound)) / 2, weights=weights) / bound
    return _leaning(float(mean), ranks.variance(weights, links, bound))


def _crowded(ranks: Ranks, links: Floats) -> float:
    """Test whether too many samples have the highest ranks, on the arcsine scale of a share."""
    shares = [(1 - ranks.below(1 - tail).mean(), tail + _FORGIVEN_IN_TAIL) for tail in _TAILS]
    found, allowed = 2 * np.arcsin(np.sqrt(shares)).T
    variance = ranks.variance(np.ones(len(links)), links)
    return len(_TAILS) * _normal_tail((found - allowed).max() / math.sqrt(variance))


def _leaning(mean: float, variance: float) -> float:
    return _normal_tail((mean - 0.5 - _FORGIVEN) / math.sqrt(variance / 12))


def _normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def _worth(groups: Ints) -> float:
    """Count the independent samples that these are worth, if a group's members are all alike."""
    return float(len(groups) ** 2 / (np.unique(groups, return_counts=True)[1] ** 2).sum())


def _inertia(series: Floats) -> float:
    """Give (1 + r) / (1 - r), by which a correlation r between successive values widens V."""
    steps, spread = (np.diff(series) ** 2).mean(), series.var()
    return max(1.0, float(4 * spread / steps) - 1) if steps else 1.0


def _is_constant(mask: Mask) -> bool:
    return bool(mask.all() or not mask.any())

"""Telling a batch that has drifted from one that only holds some unknowns.

Both are stranger than the calibration samples. The difference is that unknowns leave the rest of
the batch as it was, while drift leaves almost no part of it like the known samples. So a batch has
drifted when a partial conjunction test (Benjamini and Heller) rejects the hypothesis that at least
30% of its samples are like the known ones. That test assumes nothing about the other samples, so
unknowns do not set it off, however much they resemble the known classes.

The test is made on two scores, with Bonferroni's correction: the model's novelty, and a
discriminant between the batch and the known samples. The discriminant also sees changes that do no
harm, so it counts only if the novelty of the batch as a whole has risen.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.calibration import Calibration
from openset.monitoring.dependence import Dependence
from openset.monitoring.discriminant import Discriminant
from openset.monitoring.fisher import global_null_p_value, partial_conjunction_p_value
from openset.monitoring.ranks import Ranks, effective_sample_size
from openset.samples.table import Role, Samples
from openset.scorers.numerics.neighbours import Neighbours

Diagnosis = Literal[
    "unchanged", "unknowns", "shift", "unlike", "unclear", "too_few", "uncalibrated"
]

# A batch has not drifted while at least this share of it is like the known samples.
_KNOWN_SHARE = 0.3
# The significance level, for drift and for a rise in novelty.
_LEVEL = 0.05
# Between the level and this p-value, drift is neither claimed nor denied.
_DOUBTFUL_LEVEL = 0.2
# From this estimated share of unknowns, drift cannot be told from a batch of new classes only.
_NEARLY_ALL = 0.8
# It takes this many independent samples to stand for a batch, a class or the calibration.
FEWEST_SAMPLES = 10
# With fewer independent calibration samples than this, not even a gross change is reported.
_FEWEST_CALIBRATING = 4
# The most examples that a ``Baseline`` should be given, which bounds its time and memory.
MOST_EXAMPLES = 1000
# Near-copies lie within this share of the usual distance from an example to its nearest neighbour.
_NEAR_COPY_DISTANCE = 0.5
# The most examples from which that usual distance is measured.
_DISTANCE_PROBES = 64


@dataclass(frozen=True)
class Finding:
    """What a batch turned out to be.

    Attributes
    ----------
    diagnosis : str
        One of these:

        - "unchanged": the batch is like the known samples.
        - "unknowns": the batch holds unknowns, and the rest is like the known samples.
        - "shift": the batch has drifted, so that even its ordinary samples differ.
        - "unlike": the batch as a whole differs so much that drift cannot be told from new classes.
        - "unclear": there is some evidence of drift, but too little to claim it.
        - "too_few": the batch or the calibration has too few independent samples to tell.
        - "uncalibrated": the model has no held-out scores to compare with.
    p_value : float, default=1.0
        The p-value of the hypothesis that there is no drift, or 1 where no test can be made.
    unknown_share : float or None, default=None
        The estimated share of the batch that is of new classes, whether or not it was flagged. None
        if the batch is empty or the model is uncalibrated.
    """

    diagnosis: Diagnosis
    p_value: float = 1.0
    unknown_share: float | None = None

    @property
    def drifted(self) -> bool:
        """Whether the test for drift was significant, which gives "shift" or "unlike"."""
        return self.diagnosis in ("shift", "unlike")


@dataclass(frozen=True)
class Baseline:
    """What a model knows of its known samples, for batches to be compared with.

    Attributes
    ----------
    calibration : Calibration
        The held-out novelty of known samples.
    examples : Samples
        Up to about ``MOST_EXAMPLES`` known samples, with their embeddings as the scorer saw them.

    Examples
    --------
    Here a sample's novelty is its distance from the origin.

    >>> rng = np.random.default_rng(0)
    >>> known = Samples.of(rng.normal(size=(200, 4)), labels=["good"] * 200)
    >>> scores = np.linalg.norm(known.embeddings, axis=1)
    >>> baseline = Baseline(Calibration(scores, known.labels, known.groups), known)
    >>> batch = rng.normal(size=(100, 4))
    >>> closest = np.zeros(100, int)
    >>> baseline.compare(np.linalg.norm(batch, axis=1), closest, batch).drifted
    False
    >>> batch += 3
    >>> baseline.compare(np.linalg.norm(batch, axis=1), closest, batch).drifted
    True
    """

    calibration: Calibration
    examples: Samples

    def compare(
        self, novelty: Floats, classes: Ints, embeddings: Floats, *, in_order: bool = False
    ) -> Finding:
        """Diagnose a batch: tell whether it has drifted, holds unknowns, or is as usual.

        Parameters
        ----------
        novelty : ndarray of shape (n_samples,)
            Each sample's novelty under the model. Copies of training samples must be left out.
        classes : ndarray of shape (n_samples,)
            The number of the class that each sample is closest to.
        embeddings : ndarray of shape (n_samples, n_features)
            Each sample's embedding, in the same space as those of ``examples``.
        in_order : bool, default=False
            Whether the samples are in order of time, so that each may depend on those before it.

        Returns
        -------
        Finding
            The diagnosis, with the p-value for drift and the estimated share of unknowns.
        """
        if self.calibration.kind == "uncalibrated":
            return Finding("uncalibrated")
        if not len(novelty):
            return Finding("too_few")
        tail_ranks = self._tail_ranks(novelty, classes)
        unknown_share = tail_ranks.unknown_share()
        calibration_size = effective_sample_size(self._reference.groups)
        if len(novelty) < FEWEST_SAMPLES or calibration_size < _FEWEST_CALIBRATING:
            return Finding("too_few", unknown_share=unknown_share)
        ranks = Ranks.of(novelty, classes, self._reference)
        dependence = Dependence.of(embeddings, self.radius, ranks.middle if in_order else None)
        if dependence.effective_sample_size() < FEWEST_SAMPLES:
            return Finding("too_few", unknown_share=unknown_share)

        no_rise_p_value = global_null_p_value(tail_ranks, dependence)
        novelty_has_risen = no_rise_p_value <= _LEVEL
        p_value = _drift_p_value(ranks, dependence)
        if novelty_has_risen:
            discriminant_ranks = self._discriminant.ranks(embeddings, classes, dependence.groups())
            if discriminant_ranks is not None:
                discriminant_p_value = _drift_p_value(discriminant_ranks, dependence)
                # The discriminant counts only with a rise in novelty, so the weaker one counts.
                p_value = min(p_value, max(discriminant_p_value, no_rise_p_value))

        if p_value <= _LEVEL and unknown_share >= _NEARLY_ALL:
            return Finding("unlike", p_value, unknown_share)
        if p_value <= _LEVEL:
            return Finding("shift", p_value, self._unknown_share_without_shift(novelty, classes))
        if p_value <= _DOUBTFUL_LEVEL:
            return Finding("unclear", p_value, unknown_share)
        if novelty_has_risen:
            return Finding("unknowns", p_value, unknown_share)
        if calibration_size < FEWEST_SAMPLES:  # so finding nothing says little
            return Finding("too_few", p_value, unknown_share)
        return Finding("unchanged", p_value, unknown_share)

    @cached_property
    def radius(self) -> float:
        """The distance within which two samples are nearly the same, as a video's frames are."""
        embeddings = self.examples.embeddings
        groups = self.examples.groups
        stride = math.ceil(len(embeddings) / _DISTANCE_PROBES)
        probes = np.arange(0, len(embeddings), stride)
        blocks = Neighbours(embeddings).squared_distances(embeddings[probes])
        squared = np.concatenate([block for _, block in blocks])
        same_group = groups[probes, None] == groups
        to_nearest_other = np.where(same_group, np.inf, squared).min(axis=1)
        return _NEAR_COPY_DISTANCE * math.sqrt(np.median(to_nearest_other))

    def _tail_ranks(self, novelty: Floats, classes: Ints) -> Ranks:
        """Rank the novelty finely enough to see unknowns.

        A small class has too few scores for that, so its samples are ranked among those of all
        classes.
        """
        return Ranks.of(novelty, classes, self._reference, min_class_size=FEWEST_SAMPLES)

    def _unknown_share_without_shift(self, novelty: Floats, classes: Ints) -> float:
        """Estimate the share of unknowns after taking away the rise of the median novelty."""
        rise = max(0.0, float(np.median(novelty) - np.median(self._reference.scores)))
        return self._tail_ranks(novelty - rise, classes).unknown_share()

    @cached_property
    def _reference(self) -> Calibration:
        """The calibration without the scores that repeat more often than the others.

        A repeated score belongs to a row that is common in the data. A batch's common rows are left
        out as copies of training samples, so the calibration's must be left out too.
        """
        whole = self.calibration
        _, distinct, repeats = np.unique(whole.scores, return_inverse=True, return_counts=True)
        kept = repeats[distinct] == repeats.min()
        return Calibration(whole.scores[kept], whole.labels[kept], whole.groups[kept])

    @cached_property
    def _discriminant(self) -> Discriminant:
        """The discriminant, on the held-out examples if there are any.

        Only those are like new known samples, since an encoder may have been trained on the rest.
        """
        held_out = self.examples.rows_with_roles(Role.CALIBRATION)
        return Discriminant(held_out if len(held_out) else self.examples)


def _drift_p_value(ranks: Ranks, dependence: Dependence) -> float:
    """Test the ranks of one of the two scores, and double the p-value since there are two."""
    return min(1.0, 2 * partial_conjunction_p_value(ranks, dependence, _KNOWN_SHARE))

"""Ranking a batch along the direction in which it differs from the known samples.

A change of camera or light moves every embedding in much the same direction, often by too little to
make each one novel. Fisher's linear discriminant finds that direction:

    score(x) = (x - the centre of its class) . (S + ridge I)^-1 (mean offset of the batch)

S is the scatter of the known samples about their class centres. The discriminant is cross-fitted:
each fold of the batch and of the known samples is scored by one that was fitted on the other folds.
So a known sample in the batch is treated as the known samples are, and its rank is uniform.
"""

from dataclasses import replace

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.calibration import Calibration
from openset.monitoring.ranks import Ranks
from openset.samples.splits import held_out_folds, subsample
from openset.samples.table import Samples

# The number of folds in cross-fitting.
_FOLDS = 5
# What is added to the diagonal of the scatter to keep it invertible, as a share of its mean
# eigenvalue.
_RIDGE = 0.3
# The most known samples that are used, since the time of a fit grows with the cube of their number.
_MOST_KNOWN = 500


class Discriminant:
    """The part of Fisher's discriminant that needs no batch, so that a stream fits it only once.

    Parameters
    ----------
    known : Samples
        The known samples that batches are compared with. At most 500 of them are drawn, or one of
        each class if that is more.
    """

    def __init__(self, known: Samples) -> None:
        rng = np.random.default_rng(0)
        self._known = known[subsample(known.labels, rng, _MOST_KNOWN)]
        # Some classes may have no sample here, so the rest are numbered anew to make the folds.
        _, labels = np.unique(self._known.labels, return_inverse=True)
        self._folds = held_out_folds(replace(self._known, labels=labels), _FOLDS, rng)
        self._scatters = [_WithinClassScatter(self._known[~fold]) for fold in self._folds]

    def ranks(self, embeddings: Floats, classes: Ints, groups: Ints) -> Ranks | None:
        """Rank a batch among the known samples, along the direction in which the two differ.

        Parameters
        ----------
        embeddings : ndarray of shape (n_samples, n_features)
            The batch's embeddings.
        classes : ndarray of shape (n_samples,)
            The number of the class that each sample is closest to.
        groups : ndarray of shape (n_samples,)
            A number that near-copies share. A group stays in one fold, so that no sample is scored
            by a discriminant that was fitted on its near-copy.

        Returns
        -------
        Ranks or None
            Each sample's rank, or None if the batch or the known samples are too few to split in
            folds.
        """
        group_names, group_numbers = np.unique(groups, return_inverse=True)
        if len(self._folds) < 2 or len(group_names) < 2:
            return None
        known = self._known
        batch_folds = group_numbers % len(self._folds)
        batch_scores = np.empty(len(embeddings))
        known_scores = np.empty(len(known))
        for number, (fold, scatter) in enumerate(zip(self._folds, self._scatters, strict=True)):
            held_out = batch_folds == number
            offsets = scatter.offsets(embeddings, classes)
            direction = scatter.solve(offsets[~held_out].mean(axis=0))
            batch_scores[held_out] = offsets[held_out] @ direction
            known_offsets = scatter.offsets(known.embeddings[fold], known.labels[fold])
            known_scores[fold] = known_offsets @ direction
        scored = np.any(self._folds, axis=0)  # a class with a single group is in no fold
        reference = Calibration(known_scores[scored], known.labels[scored], known.groups[scored])
        ranks = Ranks.of(batch_scores, classes, reference)
        # The error in a class's centre raises all of its scores, so they can only be compared with
        # one another. Where no known sample of the class was scored, the rank could be anything.
        comparable = np.isin(classes, reference.labels)
        low = np.where(comparable, ranks.low, 0)
        high = np.where(comparable, ranks.high, 1)
        return replace(ranks, low=low, high=high)


class _WithinClassScatter:
    """The class centres of some known samples, and the scatter of the samples about them."""

    def __init__(self, known: Samples) -> None:
        embeddings = known.embeddings.astype(float)
        # A class that has no sample here takes the centre of all.
        self._centres = np.tile(embeddings.mean(axis=0), (len(known.classes), 1))
        for label in np.unique(known.labels):
            self._centres[label] = embeddings[known.labels == label].mean(axis=0)
        self._known_offsets = self.offsets(embeddings, known.labels)
        gram = self._known_offsets @ self._known_offsets.T
        mean_eigenvalue = np.trace(gram) / min(embeddings.shape)
        ridge = _RIDGE * mean_eigenvalue or 1.0  # any ridge will do where there is no scatter
        self._gram_inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))

    def offsets(self, embeddings: Floats, classes: Ints) -> Floats:
        """Subtract from each embedding the centre of its class."""
        offsets: Floats = embeddings - self._centres[classes]
        return offsets

    def solve(self, vector: Floats) -> Floats:
        """Multiply a vector by (S + ridge I)^-1, up to a constant factor that changes no rank.

        Woodbury's identity lets this use the samples' Gram matrix, so S is never formed.
        """
        weights = self._gram_inverse @ (self._known_offsets @ vector)
        solution: Floats = vector - weights @ self._known_offsets
        return solution

"""Ranking a batch of parts with no good ones to learn from, by comparing them with each other.

This is the mutual scoring of MuSc (Li et al., "Zero-Shot Industrial Anomaly Classification and
Segmentation with Mutual Scoring of the Unlabeled Images"). A sound patch has a close match in most
other pictures, and a faulty one in few. So a patch's score is the mean of the smallest 30% of its
distances to each other picture's nearest patch. Every picture is compared with the same bounded
draw of pictures, so the time grows only as the batch does.

A fault that runs across a texture, or a missing piece, has no strange patch. So a score for the
whole picture is added to that of its strangest place, with the weight that it has in
``scorers/patches/defect_weights.py``.
"""

from dataclasses import replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats
from openset.samples.outputs import PATCHES
from openset.samples.splits import held_out_folds, representatives
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import robust_spread
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.patches.defect_weights import WHOLE_WEIGHT
from openset.scorers.patches.patch_bank import peak, smooth_map
from openset.scorers.patches.patch_choice import DrawnPatches, centred_patches, whitening_of
from openset.scorers.patches.whole_picture import WholePicture
from openset.screening.outliers import Outliers, fence

# Each picture's patches are compared with those of at most so many pictures.
_REFERENCES = 24
# A patch's score is its mean distance to this share of those pictures, the nearest ones.
_NEAREST_SHARE = 0.3
# The whole pictures' scores are cross-fitted in so many folds, each on at most so many pictures.
_FOLDS = 5
_MOST_WHOLE_REFERENCES = 500


def find_odd_parts(samples: Samples, rng: np.random.Generator) -> Outliers:
    """Score each picture of a batch by how unlike the others it is, in one place and as a whole.

    Parameters
    ----------
    samples : Samples
        Pictures of one kind of part, encoded with their patches. Most must be sound.
    rng : numpy.random.Generator
        It draws the reference pictures and the folds.

    Returns
    -------
    Outliers
        Each picture's score as a multiple of the batch's fence, so that a score over 1 marks an odd
        part, and the reference picture whose patches are the nearest to its own.
    """
    reference_rows = representatives(samples, rng, _REFERENCES)
    references = samples[reference_rows]
    whitening = whitening_of(DrawnPatches.of(references).patches)
    indexes = [
        Neighbours(reference_patches @ whitening, np.float32, centred=True)
        for reference_patches in centred_patches(references)
    ]
    grid_shape = samples.outputs[PATCHES].store[0].shape[:2]
    peaks = []
    nearest = []
    pictures = progress.track(centred_patches(samples), "Comparing the parts", len(samples))
    for patches, group in zip(pictures, samples.groups, strict=True):
        others = np.flatnonzero(references.groups != group)  # a copy would vouch for its fault
        whitened = patches @ whitening
        distances = np.sqrt([indexes[other].rough_squared_distance(whitened) for other in others])
        heatmap = smooth_map(_mean_of_nearest(distances).reshape(grid_shape))
        peaks.append(peak(heatmap))
        nearest.append(reference_rows[others[distances.mean(axis=1).argmin()]])
    scores = np.array(peaks)
    scores += WHOLE_WEIGHT * robust_spread(scores) * _whole_picture_scores(samples, rng)
    return Outliers(scores / (fence(scores) or 1), np.array(nearest))


def _whole_picture_scores(samples: Samples, rng: np.random.Generator) -> Floats:
    """Say how strange each picture is as a whole, in robust standard deviations from the median."""
    samples = replace(samples, labels=np.zeros_like(samples.labels))
    distances = np.zeros(len(samples))
    for fold in held_out_folds(samples, _FOLDS, rng):
        others = samples[~fold]
        whole = WholePicture.fit(others[representatives(others, rng, _MOST_WHOLE_REFERENCES)], rng)
        distances[fold] = whole.score(samples[fold].embeddings)[0]
    scores: Floats = (distances - np.median(distances)) / (robust_spread(distances) or 1)
    return scores


def _mean_of_nearest(distances: Floats) -> Floats:
    """Average each patch's smallest distances, given the shape (n_references, n_patches)."""
    count = max(1, round(_NEAREST_SHARE * len(distances)))
    means: Floats = np.sort(distances, axis=0)[:count].mean(axis=0)
    return means

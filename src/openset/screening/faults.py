"""Scoring how far each row of a table is an outlier, or bears a wrong label.

Both scores are a multiple of their limit, so that over 1 is a fault.
"""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.splits import representatives
from openset.samples.table import Samples
from openset.scorers.neighbours import Neighbours, squared_lengths
from openset.scorers.ridge import KernelRidge

LEAST_JUDGED = 12  # independent samples
_NEIGHBOURS = 10
_MOST_REFERENCES, _MOST_POINTS = 20_000, 4000
_FENCE = 3.8  # times the distance from the median to the upper quartile, past the median
_LEAST_LIKENESS = 0.45  # of the usual cosine similarity to the neighbours
_MARGIN = 0.25  # by which the best other class beats the label


def outlier_scores(samples: Samples, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Measure each row's distance to its neighbours in other groups, and give the nearest one."""
    rows = representatives(samples, rng, _MOST_REFERENCES)
    count = min(_NEIGHBOURS, len(rows) // 4)
    index = Neighbours(samples[rows].embeddings, np.float32)
    distances, places = index.nearest(samples.embeddings, count + 1)
    own = samples.groups[rows[places]] == samples.groups[:, None]
    others = np.argsort(own, axis=1, kind="stable")[:, :count]
    far = np.take_along_axis(distances, others, 1).mean(axis=1)
    median, upper = np.quantile(far[rows], [0.5, 0.75])
    limit = median + _FENCE * (upper - median)
    if np.allclose(squared_lengths(samples[rows].embeddings), 1, atol=1e-3):
        # Distances end at about the square root of 2, which in a varied set the fence would pass.
        limit = min(limit, max(upper, np.sqrt(2 - _LEAST_LIKENESS * max(0, 2 - median**2))))
    return far / (limit or 1), rows[places[np.arange(len(far)), others[:, 0]]]


def label_scores(samples: Samples, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Predict each row's class without its group, and give the best class beside its own."""
    some = samples[representatives(samples, rng, _MOST_POINTS)]
    ridge, rows = KernelRidge(some.embeddings, some.groups), np.arange(len(samples))
    targets = np.eye(samples.class_count)[some.labels]
    outputs = ridge.held_out(targets, samples.embeddings, samples.groups)
    own = outputs[rows, samples.labels]
    outputs[rows, samples.labels] = -np.inf
    alone = np.bincount(some.labels, minlength=samples.class_count)[samples.labels] < 3
    return np.where(alone, 0, outputs.max(axis=1) - own) / _MARGIN, outputs.argmax(axis=1)

"""Finding strays: training samples that do not belong to their class.

A stray teaches the scorer that its kind is known, and lifts the threshold above everything like it.
A sample is one if it lies far from the dense core of its class, or if its neighbours do not bear
out its label. A rare variety is no stray: its few members lie nearer to each other than to the
core. Whatever is set aside wrongly adds to the false alarms, so a lower rate asks for more proof.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.samples.outputs import EMBEDDING
from openset.samples.splits import representatives, rows_by_class
from openset.samples.table import Samples
from openset.scorers.neighbours import Neighbours, squared_lengths
from openset.scorers.ridge import MOST_POINTS, KernelRidge

_LEAST_JUDGED = 10  # independent samples
_LARGEST_GROUP = 8  # rows; a larger group is a source of its own, not an accident
_MOST_REFERENCES = 1000  # of a class
_CORE = 0.85  # the densest share of a class
_FENCE = 2.2  # times the distance from the median to the top of that share
_FENCE_OFF_SPHERE = 3  # measurements often have long tails of their own
_FENCE_OF_SCORES = 3
_UNSUPPORTED = 0.8  # the share of its class's usual support that a wrong label lacks
_CONTAMINATED = 0.018, 0.12  # the share of such labels: fewer are chance, and more are overlap


@dataclass(frozen=True)
class Strays:
    all: Mask
    foreign: Mask  # those of no known class, as against the mislabelled


def find_strays(samples: Samples, false_alarm: float, rng: np.random.Generator) -> Strays:
    """Judge each row by its embedding, as the scorer will see it."""
    if len(np.unique(samples.groups)) < _LEAST_JUDGED:
        return Strays(none := np.zeros(len(samples), bool), none)
    far, excess, reference, variety, small = np.zeros((5, len(samples)))
    on_sphere = np.allclose(squared_lengths(samples.embeddings), 1, atol=1e-3)
    for rows in rows_by_class(samples.labels):
        if len(drawn := _distinct_rows(own := samples[rows], rng)) > 2:
            far[rows], variety[rows] = _distance_from_core(own, drawn)
            # Distances on a sphere are bounded. Others have long tails, which a logarithm tames.
            level = far[rows] if on_sphere else np.log(np.maximum(far[rows], 1e-12))
            excess[rows], reference[rows[drawn]] = level - np.median(level[drawn]), 1
            variety[rows] += far[rows] < 1.3 * np.median(far[rows[drawn]])
        small[rows] = len(drawn) < _LEAST_JUDGED
    spread = np.quantile(excess[reference > 0], _CORE) if reference.any() else 0
    fence = _raised(_FENCE if on_sphere else _FENCE_OFF_SPHERE, false_alarm) * spread
    unsupported, foreign = _by_labels(samples, rng)
    # In a class of few, the odd one out is often just another view of the same thing.
    outlying = (excess > fence) & (far > np.where(small, 10, 0.83)) & (variety == 0)
    wrong = (unsupported > _UNSUPPORTED) & (far > np.where(small, 1.5, 0.7))
    # Far from every class, a label still has about its share of support: one in so many classes.
    unsupported += 1 / samples.class_count
    if wrong.sum() >= 3 and _CONTAMINATED[0] <= wrong.mean() <= _CONTAMINATED[1]:
        strays = wrong | (outlying & (unsupported > 0.75))
    else:
        strays = outlying & ((unsupported > 0.92) | (excess > 3 * fence))
    strays = _allowed(samples, strays)
    return Strays(strays, strays & foreign)


def strays_among(scored: Samples, novelty: Floats, false_alarm: float) -> Mask:
    """Judge calibration rows by their novelty, which may rest on more than their embeddings."""
    strays = np.zeros(len(scored), bool)
    for rows in rows_by_class(scored.labels):
        if len(np.unique(scored.groups[rows])) >= _LEAST_JUDGED:
            median, top = np.quantile(novelty[rows], [0.5, _CORE])
            fence = median + _raised(_FENCE_OF_SCORES, false_alarm) * (top - median)
            strays[rows] = novelty[rows] > max(fence, 1.3 * median)
    return _allowed(scored, strays)


def _raised(fence: float, false_alarm: float) -> float:
    """Raise a fence so that the known samples past it stay in proportion to the rate."""
    return fence + max(0, math.log(0.05 / (false_alarm or 0.05)))


def _allowed(samples: Samples, strays: Mask) -> Mask:
    """Spare the rows that the user vouched for, large groups, and classes that would lose many."""
    few = np.bincount(samples.groups)[samples.groups] <= _LARGEST_GROUP
    strays = strays & few & (samples.vouched == 0)
    shares = np.bincount(samples.labels, strays) / np.bincount(samples.labels).clip(1)
    allowed: Mask = strays & (shares[samples.labels] < 1 / 3)
    return allowed


def _distinct_rows(own: Samples, rng: np.random.Generator) -> Ints:
    drawn = representatives(replace(own, labels=0 * own.labels), rng, _MOST_REFERENCES)
    keys = [hash(row.tobytes()) for row in own.outputs[EMBEDDING][drawn]]
    return drawn[np.sort(np.unique(keys, return_index=True)[1])]


def _distance_from_core(own: Samples, drawn: Ints) -> tuple[Floats, Mask]:
    """Measure one class's rows in its usual squared distance, and mark its rare varieties."""
    among = _nearest(own[drawn], own[drawn], len(drawn) - 1)[0]
    usual = np.median(among[:, (len(drawn) - 2) // 2]) or 1.0
    density = among[:, : min(8, len(drawn) // 2)].mean(axis=1)
    core = own[drawn[np.argsort(density)[: max(2, int(_CORE * len(drawn)))]]]
    far = _nearest(own, core, min(3, len(core) - 1))[0].mean(axis=1) / usual
    variety, odd = np.zeros(len(own), bool), np.flatnonzero(far > 0.83)
    odd = odd[np.argsort(-far[odd])[:_MOST_REFERENCES]]
    if len(odd):
        firsts = np.unique(own.groups, return_index=True)[1]
        mates = min(int(np.clip(math.ceil(len(firsts) / 40), 3, 5)), len(firsts)) - 1
        squared, places = _nearest(own[odd], own[firsts], mates)
        knit = squared[:, -1] / usual < np.maximum(0.7, 0.7 * far[odd])
        variety = np.isin(own.groups, own.groups[np.append(odd[knit], firsts[places[knit]])])
    return far, variety


def _nearest(queries: Samples, rows: Samples, k: int) -> tuple[Floats, Ints]:
    """Find the squared distances and places of the nearest rows in other groups."""
    found = []
    for block, squared in Neighbours(rows.embeddings).squared_distances(queries.embeddings):
        squared[queries.groups[block, None] == rows.groups] = np.inf
        places = np.argpartition(squared, k - 1, axis=1)[:, :k]
        order = np.argsort(least := np.take_along_axis(squared, places, 1), axis=1)
        found.append([np.take_along_axis(each, order, 1) for each in (least, places)])
    distances, places = map(np.concatenate, zip(*found, strict=True))
    return distances, places


def _by_labels(samples: Samples, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """Give the share of usual support that each label lacks, and mark the rows of no class."""
    count, classes = len(samples), samples.class_count
    if not 1 < classes <= MOST_POINTS // 4:
        return np.zeros(count), np.ones(count, bool)
    some = samples[representatives(samples, rng, MOST_POINTS)]
    ridge = KernelRidge(some.embeddings, some.groups)
    outputs = ridge.held_out(np.eye(classes)[some.labels], samples.embeddings, samples.groups)
    own = outputs[np.arange(count), samples.labels]
    usual = np.array([np.median(own[rows]) for rows in rows_by_class(samples.labels)])
    return 1 - own / usual[samples.labels].clip(0.01), outputs.max(axis=1) < 0.7

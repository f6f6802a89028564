"""Choosing the new samples whose answer would teach a model most.

A sample is in doubt where it may be unknown, or lies between two classes. Each choice is the one
that resembles the most doubt that no earlier choice does (greedy facility location), so one
question goes to each kind of stranger, and to the largest kinds first.
"""

from collections.abc import Sequence

import numpy as np

from openset.base.arrays import Ints
from openset.model.model import Prediction
from openset.scorers.numerics.neighbours import Neighbours

QUESTIONS = 8  # so few that a user answers them all

_CANDIDATES = 1000
_ORDINARY = 0.3  # the p-value from which a sample is plainly known
_LEAST_DOUBT = 0.2


def worth_asking(predictions: Sequence[Prediction], count: int = QUESTIONS) -> Ints:
    """Give the places of up to ``count`` of these readable samples, the most telling first."""
    p_values, confidence = (
        np.array([getattr(each.verdict, name) for each in predictions], float)
        for name in ("p_value", "confidence")
    )
    doubt = np.maximum(1 - p_values / _ORDINARY, 2 * (1 - confidence)).clip(0, 1)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(doubt > _LEAST_DOUBT))[:_CANDIDATES]
    if len(rows) < 2:
        return rows
    embeddings = np.array([predictions[row].embedding for row in rows])
    blocks = Neighbours(embeddings, np.float32).squared_distances(embeddings, relative=True)
    squared = np.concatenate([part for _, part in blocks])
    likeness = np.exp(-2 * squared / (squared.mean() or 1))
    covered, chosen = np.zeros(len(rows)), list[int]()
    for _ in range(min(count, len(rows))):
        gains = (likeness - covered).clip(0) @ doubt[rows]
        if not gains.max() > 0:
            break
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return rows[chosen]

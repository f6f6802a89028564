"""Choosing the new samples whose labels would teach a model most, so as to ask the user.

A sample is in doubt if it may be unknown, or lies between two classes. Samples are chosen one at a
time by greedy facility location: the next is the one that resembles the most doubtful samples that
no earlier choice resembles. So one question goes to each kind of unfamiliar sample, and to the
largest kinds first.
"""

from collections.abc import Sequence

import numpy as np

from openset.base.arrays import Ints
from openset.model.prediction import Prediction
from openset.scorers.numerics.neighbours import Neighbours

# The usual number of questions. It is so small that a user answers them all.
QUESTIONS = 8

# The most doubtful samples that are compared with each other, which bounds the time and memory.
_MOST_CANDIDATES = 1000
# From this p-value on, a sample is plainly known.
_ORDINARY_P_VALUE = 0.3
# A sample is asked about only if its doubt, on a scale from 0 to 1, exceeds this.
_LEAST_DOUBT = 0.2


def choose_questions(predictions: Sequence[Prediction], count: int = QUESTIONS) -> Ints:
    """Choose the samples that are most worth asking the user about.

    Parameters
    ----------
    predictions : sequence of Prediction
        The model's predictions for new samples, which must all be readable.
    count : int, default=8
        The most samples to choose.

    Returns
    -------
    ndarray of shape (n_chosen,)
        Positions in ``predictions``, the most informative first. There are fewer than ``count`` if
        few samples are in doubt.
    """
    p_values = np.array([prediction.verdict.p_value for prediction in predictions], float)
    confidence = np.array([prediction.verdict.confidence for prediction in predictions], float)
    # Doubt is 1 at a p-value of 0, or where the closest class is no likelier than not.
    doubt = np.maximum(1 - p_values / _ORDINARY_P_VALUE, 2 * (1 - confidence)).clip(0, 1)
    doubtful = np.flatnonzero(doubt > _LEAST_DOUBT)
    rows = np.random.default_rng(0).permutation(doubtful)[:_MOST_CANDIDATES]
    if len(rows) < 2:
        return rows

    embeddings = np.array([predictions[row].embedding for row in rows])
    blocks = Neighbours(embeddings, np.float32).squared_distances(embeddings, relative=True)
    squared_distances = np.concatenate([block for _, block in blocks])
    similarity = np.exp(-2 * squared_distances / (squared_distances.mean() or 1))

    covered = np.zeros(len(rows))  # each candidate's similarity to the closest chosen one
    chosen: list[int] = []
    for _ in range(min(count, len(rows))):
        gains = (similarity - covered).clip(0) @ doubt[rows]
        if not gains.max() > 0:
            break
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, similarity[chosen[-1]])
    return rows[chosen]

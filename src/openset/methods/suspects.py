"""Training samples that a user should look at again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import listed
from openset.scoring.scorer import Known, Scores

_OTHER_CLASS = 8  # times the share of its own
_FAR = 4  # times the distance from the median novelty to the upper quartile, past that quartile
_LEAST_JUDGED = 10


@dataclass(frozen=True)
class Suspect:
    path: str
    label: str
    reason: str


def conflicting_copies(known: Known, names: Sequence[str], classes: Sequence[str]) -> list[Suspect]:
    """Copies within a class were left out before, so equal rows lie in different classes."""
    shared = np.flatnonzero(np.bincount(known.groups)[known.groups] > 1)
    alike = defaultdict(list)
    for row in shared.tolist():
        alike[hash((known.features[row] + 0).tobytes())].append(row)
    return [
        Suspect(
            names[row],
            classes[known.labels[row]],
            "a copy lies in another class: " + listed((names[r] for r in rows if r != row), 2),
        )
        for rows in alike.values()
        for row in rows
        if len(rows) > 1
    ]


def misfits(
    unseen: Scores, labels: Ints, judged: Mask, names: Sequence[str], classes: Sequence[str]
) -> list[Suspect]:
    """By the ``judged`` rows' scores from a scorer that did not see them; the clearest first."""
    if len(rows := np.flatnonzero(judged)) < _LEAST_JUDGED:
        return []
    novelty, shares = unseen.novelty, unseen.shares
    own = shares[np.arange(len(rows)), labels[rows]] / shares.max(axis=1)
    reasons = {
        int(rows[place]): f"looks like {classes[shares[place].argmax()]}"
        for place in np.argsort(own)[: (own * _OTHER_CLASS < 1).sum()]
    }
    for place in np.argsort(-novelty)[: (novelty > _fence(novelty)).sum()]:
        reasons[int(rows[place])] = "unlike the other samples"  # so its class share means little
    return [Suspect(names[row], classes[labels[row]], why) for row, why in reasons.items()]


def _fence(novelty: Floats) -> float:
    median, upper = np.quantile(novelty, [0.5, 0.75])
    return float(upper + _FAR * (upper - median))

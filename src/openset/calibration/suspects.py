"""Training samples that a user should look at again."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats
from openset.base.errors import listed
from openset.calibration.fitting import NOVELTY, PROBABILITIES
from openset.conformal.calibration import Calibration
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Role, Samples
from openset.scorers.scorer import Scorer

_OTHER_CLASS = 8  # times the probability of its own
_FAR = 4  # times the distance from the median novelty to the upper quartile, past that quartile
_LEAST_JUDGED = 10
_UNLIKE = "unlike the other samples"


@dataclass(frozen=True)
class Suspect:
    path: str
    label: str
    reason: str
    set_aside: bool


def find_suspects(
    samples: Samples, scored: Samples, scorer: Scorer, calibration: Calibration
) -> list[Suspect]:
    """List strays, conflicting copies, then the ``scored`` rows that fit badly, clearest first."""
    aside = _strays(samples.having(Role.SET_ASIDE), scorer, calibration)
    reasons = aside | _conflicting_copies(samples)
    reasons |= {key: why for key, why in _misfits(scored).items() if key not in reasons}
    return [
        Suspect(path, str(samples.classes[label]), why, (path, label) in aside)
        for (path, label), why in reasons.items()
    ]


def _strays(
    strays: Samples, scorer: Scorer, calibration: Calibration
) -> dict[tuple[str, int], str]:
    """Tell the strays that belong to another class from those that belong to none."""
    if not len(strays):
        return {}
    novelty, probabilities, _ = scorer.score_outputs(strays.outputs)
    closest = probabilities.argmax(axis=1)
    misfiled = (closest != strays.labels) & (novelty <= _fence(calibration.scores))
    reasons = {
        (path, label): f"looks like {strays.classes[other]}" if known else _UNLIKE
        for path, label, other, known in zip(
            strays.ids, strays.labels, closest, misfiled, strict=True
        )
    }
    return dict(sorted(reasons.items()))


def _conflicting_copies(samples: Samples) -> dict[tuple[str, int], str]:
    """Find equal rows, that lie in different classes."""
    grouped = samples[np.bincount(samples.groups)[samples.groups] > 1]
    alike, ids = defaultdict(list), grouped.ids
    for row, embedding in enumerate(grouped.outputs[EMBEDDING]):
        alike[hash((embedding + 0).tobytes())].append(row)
    return {
        (ids[row], grouped.labels[row]): "a copy lies in another class: "
        + listed((ids[other] for other in rows if other != row), 2)
        for rows in alike.values()
        for row in rows
        if len({*grouped.labels[rows]}) > 1
    }


def _misfits(scored: Samples) -> dict[tuple[str, int], str]:
    if len(scored) < _LEAST_JUDGED:
        return {}
    novelty, probabilities = (scored.outputs[name].array for name in (NOVELTY, PROBABILITIES))
    own = probabilities[np.arange(len(scored)), scored.labels] / probabilities.max(axis=1)
    reasons = {
        row: f"looks like {scored.classes[probabilities[row].argmax()]}"
        for row in np.argsort(own)[: (own * _OTHER_CLASS < 1).sum()]
    }
    for row in np.argsort(-novelty)[: (novelty > _fence(novelty)).sum()]:
        reasons[row] = _UNLIKE  # so its class probability means little
    return {(scored.ids[row], scored.labels[row]): why for row, why in reasons.items()}


def _fence(novelty: Floats) -> float:
    median, upper = np.quantile(novelty, [0.5, 0.75])
    return float(upper + _FAR * (upper - median))

"""Fitting a scorer, and calibrating it on known samples that it did not see."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints, Mask
from openset.base.errors import OpensetError
from openset.methods.clusters import choose_count, cluster
from openset.scoring.calibration import Calibration
from openset.scoring.folds import held_out_folds
from openset.scoring.scorer import Known, Scorer, Settings

Kind = Literal["cross-fit", "held-out"]

_MOST_CROSS_FITTED = 8000  # past this, the samples that a held-out split spends are not missed
_MOST_HELD_OUT = 2000


@dataclass(frozen=True)
class Calibrated:
    scorer: Scorer
    calibration: Calibration
    kind: Kind
    labels: Ints  # of every row: as given, or its cluster
    held_out: Mask


def fit_calibrated(
    known: Known,
    scorer: type[Scorer],
    settings: Settings,
    *,
    kind: Kind | Literal["auto"],
    clusters: int | str | None,
    seed: int,
) -> Calibrated:
    """Everything that is fitted, the clusters too, is fitted again without each fold."""
    rows = len(known.labels)
    if kind == "auto":
        kind = "cross-fit" if rows <= _MOST_CROSS_FITTED else "held-out"
    rng = np.random.default_rng(seed)
    if kind == "held-out":
        folds = held_out_folds(known, max(4, rows // _MOST_HELD_OUT), rng)[:1]
    else:  # the fewer the samples, the more it matters that a fold's scorer lacks some
        folds = held_out_folds(known, 10 if rows < 500 else 5, rng)
    if not folds:
        raise OpensetError(
            "no class has two independent samples, so none can be held out to set the threshold; "
            "add a different sample (copies, and the members of a group, count as one)"
        )
    held_out = folds[0] if kind == "held-out" else np.zeros(rows, bool)
    if clusters == "auto":
        clusters = choose_count(known.features[~held_out], rng)

    def fit(part: Known) -> tuple[Scorer, Ints]:
        if clusters is not None:
            part = replace(part, labels=cluster(part.features, int(clusters), rng))
        return scorer.fit(part, settings, rng), part.labels

    scores, labels = np.zeros(rows), known.labels.copy()
    with progress.task("Calibrating", len(folds) + 1) as advance:
        final, labels[~held_out] = fit(known[~held_out])
        advance()
        for fold in folds:
            blind = final if kind == "held-out" else fit(known[~fold])[0]
            scores[fold] = blind.score(known.features[fold]).novelty
            advance()
    if clusters is not None and held_out.any():
        labels[held_out] = final.score(known.features[held_out]).shares.argmax(axis=1)
    scored = np.any(folds, axis=0)
    calibration = Calibration(scores[scored], labels[scored], known.groups[scored])
    return Calibrated(final, calibration, kind, labels, held_out)

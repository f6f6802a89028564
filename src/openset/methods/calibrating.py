"""Fitting a scorer, and calibrating it on known samples that it did not see."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints, Mask
from openset.base.errors import OpensetError
from openset.base.streams import one_blas_thread
from openset.methods.clusters import choose_count, cluster
from openset.methods.plan import Plan
from openset.model.description import CalibrationKind
from openset.scoring.calibration import Calibration
from openset.scoring.folds import held_out_count, held_out_folds, held_out_share
from openset.scoring.memory import Memory
from openset.scoring.scorer import Known, Scorer, Scores

_MOST_CROSS_FITTED = 8000  # past this, the samples that a held-out split spends are not missed
_MOST_CROSS_FITTED_BYTES = 2**25  # of patches, for which each fold takes seconds
_MOST_ON_ONE_THREAD = 2**20  # numbers


@dataclass(frozen=True)
class Calibrated:
    scorer: Scorer
    calibration: Calibration
    kind: CalibrationKind
    labels: Ints  # of every row: as given, or its cluster
    held_out: Mask
    unseen: Scores  # of the rows that were ``scored``
    scored: Mask


def hold_out(known: Known, seed: int) -> Mask:
    share = held_out_count(len(known.labels)) / len(known.labels)
    held_out = held_out_share(known, share, np.random.default_rng(seed))
    if not held_out.any():
        raise _nothing_to_hold_out()
    return held_out


def fit_calibrated(known: Known, plan: Plan, unseen: Mask | None) -> Calibrated:
    """Everything that is fitted, the clusters too, is fitted again without each fold.

    ``unseen`` marks the rows that were kept from a trained encoder; only those can calibrate.
    """
    rows, kind, clusters = len(known.labels), plan.settings.calibration, plan.recipe.clusters
    heavy = known.patches.nbytes if known.patches else 0
    if rows == 1:
        kind = "uncalibrated"
    elif kind == "auto":
        few = rows <= _MOST_CROSS_FITTED and heavy <= _MOST_CROSS_FITTED_BYTES
        kind = "cross-fit" if unseen is None and few else "held-out"
    rng, held_out = np.random.default_rng(plan.recipe.seed), np.zeros(rows, bool)
    if kind == "held-out":
        held_out = hold_out(known, plan.recipe.seed) if unseen is None else unseen
        folds = [held_out]
    elif kind == "uncalibrated":
        folds = [~held_out]
    else:  # the fewer the samples, the more it matters that a fold's scorer lacks some
        folds = held_out_folds(known, 10 if rows < (20 if heavy else 500) else 5, rng)
    if not folds:
        raise _nothing_to_hold_out()
    if clusters == "auto":
        clusters = choose_count(known.features[~held_out], rng)

    def fit(part: Known) -> tuple[Scorer, Ints]:
        if clusters is not None:
            part = replace(part, labels=cluster(part.features, int(clusters), rng))
        return plan.scorer.fit(part, plan.scorer_settings, rng), part.labels

    scores, labels = np.zeros(rows), known.labels.copy()
    small = not heavy and known.features.size <= _MOST_ON_ONE_THREAD
    threads = one_blas_thread() if small else nullcontext()
    with threads, progress.task("Calibrating", len(folds) + 1) as advance:
        final, labels[~held_out] = fit(known[~held_out])
        scored = np.any(folds, axis=0)
        places = np.cumsum(scored) - 1
        shares = np.ones((scored.sum(), labels.max() + 1), np.float32)
        advance()
        for fold in folds:
            judge = fit(known[~fold])[0] if kind == "cross-fit" else final
            scores[fold], named, _ = judge.score(known[fold].scored)
            if clusters is None:  # a fold's clusters are numbered in its own way
                shares[places[fold]] = named
            advance()
    if clusters is not None and held_out.any():
        labels[held_out] = final.score(known[held_out].scored).shares.argmax(axis=1)
    if rows == 1 and isinstance(final, Memory):
        scores[0] = final.own_novelty()
    calibration = Calibration(scores[scored], labels[scored], known.groups[scored])
    judged = Scores(calibration.scores, shares)
    return Calibrated(final, calibration, kind, labels, held_out, judged, scored)


def _nothing_to_hold_out() -> OpensetError:
    return OpensetError(
        "no class has two independent samples, so none can be held out to set the threshold; "
        "add a different sample (copies, and the members of a group, count as one)"
    )

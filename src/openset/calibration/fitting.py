"""Fitting a scorer, and scoring known samples with one that did not see them."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints
from openset.base.streams import one_blas_thread
from openset.calibration.roles import bytes_on_disk, nothing_to_hold_out
from openset.conformal.calibration import CalibrationKind
from openset.samples.outputs import VIEWS, Output
from openset.samples.splits import held_out_folds
from openset.samples.table import Role, Samples
from openset.scorers.clusters import choose_count, cluster
from openset.scorers.scorer import Scorer

NOVELTY, PROBABILITIES = "novelty", "probabilities"  # the outputs of the rows that were scored
_MOST_ON_ONE_THREAD = 2**20  # numbers

FitScorer = Callable[[Samples, np.random.Generator], Scorer]


def fit_and_score(
    samples: Samples,
    fit_scorer: FitScorer,
    kind: CalibrationKind,
    clusters: int | str | None,
    seed: int,
) -> tuple[Scorer, Ints, Samples]:
    """Give the scorer, every row's class or cluster, and the table of the rows that calibrate.

    In cross-fitting all that is fitted, the clusters too, is fitted again without each fold,
    unless the scorer does that by itself.
    """
    rng, rows, heavy = np.random.default_rng(seed), len(samples), bytes_on_disk(samples)
    held_out = samples.roles == Role.CALIBRATION
    folds = [held_out if kind == "held-out" else ~held_out]
    if kind == "cross-fit":  # the fewer the samples, the more it matters that a fold lacks some
        folds = held_out_folds(samples, 10 if rows < (20 if heavy else 500) else 5, rng)
    if not folds:
        raise nothing_to_hold_out()
    if clusters == "auto":
        clusters = choose_count(samples[~held_out].embeddings, rng)

    def fit(part: Samples) -> tuple[Scorer, Ints]:
        if clusters is not None:
            part = replace(part, labels=cluster(part.embeddings, int(clusters), rng))
        return fit_scorer(_with_mirror_images(part), rng), part.labels

    novelty, labels, scored = np.zeros(rows), samples.labels.copy(), np.any(folds, axis=0)
    small = not heavy and samples.embeddings.size <= _MOST_ON_ONE_THREAD
    threads = one_blas_thread() if small else nullcontext()
    with threads, progress.task("Calibrating", len(folds) + 1) as advance:
        final, labels[~held_out] = fit(samples[~held_out])
        places = np.cumsum(scored) - 1
        probabilities = np.ones((scored.sum(), labels.max() + 1), np.float32)
        advance()
        own = final.cross_fitted() if kind == "cross-fit" else None
        for fold in folds:
            if own:
                novelty[fold], named = own.novelty[fold], own.probabilities[fold]
            else:
                scorer = fit(samples[~fold])[0] if kind == "cross-fit" else final
                novelty[fold], named, _ = scorer.score_outputs(samples[fold].outputs)
                novelty[fold] = np.max([novelty[fold], *_of_changes(scorer, samples[fold])], axis=0)
            if clusters is None:  # a fold's clusters are numbered in its own way
                probabilities[places[fold]] = named
            elif kind == "held-out":
                labels[fold] = named.argmax(axis=1)
            advance()
    if rows == 1:
        novelty[0] = final.lone_novelty()
    outputs = {NOVELTY: Output.of(novelty[scored]), PROBABILITIES: Output.of(probabilities)}
    table = replace(samples, labels=labels)[scored]
    return final, labels, replace(table, outputs={**table.outputs, **outputs})


def _with_mirror_images(samples: Samples) -> Samples:
    if VIEWS not in samples.outputs:
        return samples
    both = np.concatenate([samples.embeddings, samples.outputs[VIEWS].array[:, 0]])
    return samples[np.tile(np.arange(len(samples)), 2)].with_embeddings(both)


def _of_changes(scorer: Scorer, samples: Samples) -> list[Floats]:
    """Score each changed view of the rows, if they have any."""
    views = samples.outputs[VIEWS].array.swapaxes(0, 1)[1:] if VIEWS in samples.outputs else ()
    return [scorer.score(view).novelty for view in views]

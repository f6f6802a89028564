"""The defects scorer, on made-up grids of patches."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import table_of
from scipy.ndimage import generic_filter
from scipy.spatial.distance import cdist
from scipy.stats import norm, t

from openset.base.archive import pack_arrays, unpack_arrays
from openset.conformal.calibration import Calibration
from openset.samples.outputs import PATCHES, Output
from openset.scorers.defects import Defects, DefectSettings
from openset.scorers.recipe import Recipe
from openset.scorers.scorer import from_arrays, to_arrays

WIDTH, SIDE = 12, 6


def pictures(rng, count, parts=4, labels=None, shift=0):
    """Grids of ground with so many parts on it, and whole features that tell the classes."""
    grids = rng.normal(size=(count, SIDE**2, WIDTH)) + rng.normal(0, 0.02, (count, 1, WIDTH))
    for grid in grids:
        grid[rng.permutation(SIDE**2)[:parts], 0] += 40
    labels = np.zeros(count, int) if labels is None else labels
    whole = rng.normal(size=(count, WIDTH)) + 6 * np.eye(WIDTH)[labels] + shift
    return table(grids.reshape(count, SIDE, SIDE, WIDTH), whole, labels, rng)


def table(grids, whole, labels, rng):
    samples = table_of(np.hstack([whole, grids.mean(axis=(1, 2))]), labels)
    outputs = {**samples.outputs, PATCHES: Output.of(grids.astype(np.float32))}
    return replace(samples, outputs=outputs, digests=rng.integers(1, 2**62, len(grids)))


def fitted(samples, memory=None):
    return Defects.fit(samples, DefectSettings(memory=memory), np.random.default_rng(0))


def flagged(scorer, novelty, known):
    calibration = Calibration(scorer.own.novelty, known.labels, known.groups)
    return (novelty > calibration.threshold(0.05)).mean()


def shrunk_precision(rows, freedom, shrinkage):
    covariance = rows.T @ rows / freedom
    return np.linalg.inv(
        (1 - shrinkage) * covariance * WIDTH / covariance.trace() + shrinkage * np.eye(WIDTH)
    )


def test_novelty_is_its_formula():
    rng = np.random.default_rng(0)
    known, new = pictures(rng, 20), pictures(rng, 1, parts=6)
    scorer = fitted(known)
    ours, theirs = (
        s.outputs[PATCHES].array - s.embeddings[:, None, None, WIDTH:] for s in (known, new)
    )
    bank = ours.reshape(-1, WIDTH)
    metric = {"metric": "mahalanobis", "VI": shrunk_precision(bank, 1, 0.1)}
    owners, among = np.arange(len(bank)) // SIDE**2, cdist(bank, bank, **metric)
    spacing = np.sort(np.where(owners[:, None] == owners, np.inf, among))[:, :5].mean(axis=1)
    distances = cdist(theirs.reshape(-1, WIDTH), bank, **metric)
    grid = (distances.min(axis=1) / np.sqrt(spacing[distances.argmin(axis=1)])).reshape(SIDE, SIDE)
    grid = (grid + generic_filter(grid, np.nanmean, 3, mode="constant", cval=np.nan)) / 2
    residuals = known.embeddings - known.embeddings.mean(axis=0)
    metric["VI"] = shrunk_precision(residuals[:, :WIDTH], 1, 0.3)
    whole = np.sort(cdist(new.embeddings[:, :WIDTH], known.embeddings[:, :WIDTH], **metric))[0, :2]
    scatter = np.cov(residuals[:, WIDTH:].T)
    axis = np.linalg.solve(scatter + 0.1 * scatter.trace() * np.eye(WIDTH), (bank**2).sum(1) @ bank)
    means, gaps = known.embeddings[:, WIDTH:], []
    for row, others in enumerate(np.delete(means, row, 0) for row in range(20)):
        ridged = (18 * np.cov(others.T) + 1.9 * scatter.trace() * np.eye(WIDTH)) / 19
        gaps.append(
            (means[row] - others.mean(0)) @ np.linalg.solve(ridged, (bank**2).sum(1) @ bank)
        )
    spread = np.sqrt(np.mean(np.square(gaps)))
    amounts = known.embeddings[:, WIDTH:] @ axis
    amount = abs(new.embeddings[0, WIDTH:] @ axis - amounts.mean()) / (
        spread * t.ppf(norm.cdf(3), 19) / 3
    )
    local, (whole_weight, amount_weight) = grid / scorer.medians[0], scorer.weights
    expected = np.sort(local.ravel())[-3:].mean() + amount_weight * (amount - 2.5)
    expected += whole_weight * (whole.mean() / scorer.medians[1] - 1)
    scores = scorer.score_outputs(new.outputs)
    assert amount > 3
    np.testing.assert_allclose(scores.maps[0], local, rtol=0.05)  # the bank is in 8 bits
    assert scores.novelty[0] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("memory", "least"), [(700, 0.015), (150, 0.005)])
def test_the_rate_holds_and_again_from_the_kept_patches(memory, least, monkeypatch):
    """A fold's rows leave holes in a small coreset, so there the rate errs low."""
    monkeypatch.setattr("openset.scorers.patch_choice._DRAWN", 160)
    monkeypatch.setattr("openset.scorers.defects._PEAKS_KEPT", 1)
    rates = []
    for rng in map(np.random.default_rng, range(20)):
        known, new = pictures(rng, 39), pictures(rng, 60)
        first = fitted(known, memory)
        kept = replace(known, outputs=known.outputs | first.outputs_to_keep(known))
        assert np.isnan(kept.outputs[PATCHES].array).mean() > 0.1
        scorers = first, fitted(kept, memory)
        rates.append([flagged(s, s.score_outputs(new.outputs).novelty, known) for s in scorers])
    assert least < np.mean(rates, axis=0).min() <= np.mean(rates, axis=0).max() < 0.07


@pytest.mark.parametrize("parts", [3, 5])
def test_a_part_too_few_or_too_many_is_flagged(parts):
    rng = np.random.default_rng(0)
    scorer = fitted(known := pictures(rng, 39))
    novelty = scorer.score_outputs(pictures(rng, 40, parts).outputs).novelty
    assert flagged(scorer, novelty, known) > 0.9


def test_a_small_class_does_not_swallow_a_large_one():
    rng = np.random.default_rng(0)
    known = pictures(rng, 160, labels=np.repeat([0, 1], [150, 10]))
    known = known.with_embeddings(known.embeddings - 6 * np.eye(2, 2 * WIDTH)[known.labels])
    named = fitted(known, 600).score_outputs(
        pictures(rng, 100, shift=-6 * np.eye(WIDTH)[0]).outputs
    )
    assert named.probabilities.argmax(axis=1).mean() < 0.15  # the classes are alike


@pytest.mark.parametrize("labels", [[0], [0, 0], [0, 1], [0, 0, 1]])
def test_the_fewest_pictures_are_enough_and_the_scorer_is_stored(labels):
    rng = np.random.default_rng(0)
    scorer, new = fitted(pictures(rng, len(labels), labels=np.array(labels))), pictures(rng, 3)
    again = from_arrays(Defects, unpack_arrays(pack_arrays(to_arrays(scorer, "s"))), "s")
    novelty = scorer.score_outputs(new.outputs).novelty
    assert np.isfinite(novelty).all()
    alone = [again.score_outputs(new[np.array([row])].outputs).novelty[0] for row in range(3)]
    np.testing.assert_allclose(alone, novelty, 1e-6)


def test_examples_of_a_faint_fault_catch_more_of_it_at_the_same_rate():
    rates, faint = [], np.full(WIDTH, 0.9)
    for rng in map(np.random.default_rng, range(12)):
        scorer = fitted(known := pictures(rng, 59), 100)
        examples = pictures(rng, 10, shift=faint)
        recipe = Recipe(kind=Defects, settings=DefectSettings(memory=100), unknown=examples)
        taught = recipe.fit(known, rng)
        pairs = (scorer, scorer.own.novelty), (taught.scorer, taught.held_out.novelty)
        new = [pictures(rng, 50, shift=shift).outputs for shift in (0, faint)]
        rates.append(
            [
                [(each.score_outputs(rows).novelty > np.sort(own)[-3]).mean() for rows in new]
                for each, own in pairs
            ]
        )
    (_, caught_before), (false_alarms, caught) = np.mean(rates, axis=0)
    assert false_alarms < 0.075
    assert 1 - caught < 2 / 3 * (1 - caught_before)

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
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.patches.defect_weights import Weights
from openset.scorers.patches.defects import Defects, DefectSettings
from openset.scorers.scorer import from_arrays, to_arrays
from openset.screening.mutual import find_odd_parts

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
    evidence = [np.sort(grid.ravel())[-3:].mean(), whole.mean(), amount, 0]
    scores = scorer.score_outputs(new.outputs)
    assert amount > 3
    # The bank is in 8 bits.
    np.testing.assert_allclose(scores.maps[0], grid / scorer.weights.usual[0], rtol=0.05)
    assert scores.novelty == pytest.approx(scorer.weights.novelty(np.array([evidence])), rel=0.01)


def test_the_weights_follow_their_formula():
    rng = np.random.default_rng(0)
    good = rng.normal([5, 2, 0, 0.1], [0.5, 0.1, 0.8, 0.02], (200_000, 4))
    good[:, 2] = np.abs(good[:, 2])
    place, whole, amount, taught = deviations = rng.uniform(0, 5, (4, 9))
    new = [5, 2, 0, 0.1] + deviations.T * [0.5, 0.1, 0.8, 0.02]
    expected = 1 + 0.5 / 5 * (np.maximum(place + 0.7 * whole, 4 * (amount - 2)) + taught / 2)
    np.testing.assert_allclose(Weights.fit(good, 1).novelty(new), expected, rtol=0.01)


def marked(rng, count, direction=None, strength=5):
    """Every picture has a harmless speck, and a faulty one a mark that is no stranger."""
    samples = pictures(rng, count, parts=0)
    grids = samples.outputs[PATCHES].array.reshape(count, -1, WIDTH).copy()
    for grid in grids:
        speck, mark = rng.permutation(SIDE**2)[:2]
        grid[speck] += 6 * unit_length(rng.normal(size=(1, WIDTH)))[0]
        if direction is not None:
            grid[mark, direction : direction + 2] = strength
    whole = samples.embeddings[:, :WIDTH]
    return table(grids.reshape(count, SIDE, SIDE, WIDTH), whole, samples.labels, rng)


def test_a_taught_fault_is_found_anywhere_at_the_same_rate():
    rates = []
    for rng in map(np.random.default_rng, range(10)):
        known = marked(rng, 59)
        scorers = [
            Defects.fit(known, DefectSettings(memory=600), rng, faulty)
            for faulty in (None, marked(rng, 10, 0, 4))
        ]
        new = [marked(rng, 60, direction, 4).outputs for direction in (None, 0)]
        rates.append(
            [[flagged(s, s.score_outputs(each).novelty, known) for each in new] for s in scorers]
        )
    (_, caught_before), (false_alarms, caught) = np.mean(rates, axis=0)
    assert false_alarms < 0.07
    assert caught > 4 * caught_before


def test_each_kind_of_evidence_is_named():
    rng = np.random.default_rng(0)
    scorer = fitted(pictures(rng, 39))
    spotted = pictures(rng, 1)
    spotted.outputs[PATCHES].store[0, 0, 0, 1] += 30
    cases = {"one place": spotted, "as a whole": pictures(rng, 1, shift=4)}
    cases["more or less"] = pictures(rng, 1, parts=7)
    for words, samples in cases.items():
        assert words in scorer.score_outputs(samples.outputs).reasons[0].split(";")[0]


def test_a_batch_is_ranked_with_no_good_parts_to_learn_from():
    rng = np.random.default_rng(0)
    batch = marked(rng, 54).joined(marked(rng, 6, 0, 12))
    scores = find_odd_parts(batch, rng).scores
    assert set(np.argsort(scores)[-6:]) == set(range(54, 60))
    assert (scores[54:] > 1).all()
    assert (scores[:54] > 1).mean() < 0.08


@pytest.mark.parametrize(("memory", "least"), [(700, 0.01), (150, 0.005)])
def test_the_rate_holds_and_again_from_the_kept_patches(memory, least, monkeypatch):
    """A fold's rows leave holes in a small coreset, so there the rate errs low."""
    monkeypatch.setattr("openset.scorers.patches.patch_choice._DRAWN", 160)
    monkeypatch.setattr("openset.scorers.patches.taught_faults.STRANGEST", 3)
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

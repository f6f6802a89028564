"""The drift test's formulas, and its error rates by seeded simulation."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from made_up import table_of
from scipy.stats import mannwhitneyu, norm

from openset.conformal.calibration import Calibration
from openset.monitoring.drift import Baseline, Ranks, _inertia

WIDTH = 12
SPREADS = np.array([1, 1.3, 2])  # so that the classes' scores differ


def drawn(rng, classes, alike=1):
    """Novelty, class and embedding, in runs of ``alike`` near-copies."""
    offsets = rng.standard_normal((len(classes), WIDTH)) * SPREADS[classes, None]
    offsets, classes = offsets.repeat(alike, axis=0), classes.repeat(alike)
    return scored(offsets + 0.02 * rng.standard_normal(offsets.shape), classes)


def scored(offsets, classes):
    return np.linalg.norm(offsets, axis=1), classes, offsets + 30 * np.eye(WIDTH)[classes]


def moved(batch, by):
    _, classes, embeddings = batch
    return scored(embeddings - 30 * np.eye(WIDTH)[classes] + by, classes)


def baseline_of(rng, count, alike=1):
    scores, labels, embeddings = drawn(rng, np.arange(count) % 3, alike)
    groups = np.arange(count).repeat(alike)
    return Baseline(Calibration(scores, labels, groups), table_of(embeddings, labels, groups))


def test_the_p_value_is_a_rank_sum_test_that_forgives_a_little():
    rng = np.random.default_rng(0)
    baseline, batch = baseline_of(rng, 297), drawn(rng, np.ones(60, int))
    own = baseline.calibration.scores[baseline.calibration.labels == 1]
    bulk = batch[0][batch[0] < np.sort(own)[94]]  # the ranks under 0.95, among 99 scores
    mean = (mannwhitneyu(bulk, own).statistic / len(bulk) + 0.5) / 95
    expected = norm.sf((mean - 0.55) / np.sqrt((1 / len(bulk) + 1 / (0.95 * 99)) / 12))
    assert baseline.compare(*batch).p_value == pytest.approx(expected)


def test_the_share_is_storeys_and_the_variance_counts_groups_and_pairs():
    among = Calibration(np.arange(1.0, 20), np.zeros(19, int), np.arange(19) // 2)
    values = np.r_[np.arange(20), np.full(5, 99)] + 0.5
    ranks = Ranks.of(values, np.zeros(25, int), among)
    alone = Ranks.of(values, np.zeros(25, int), replace(among, groups=np.arange(19)))
    assert alone.surplus() == pytest.approx(5 / 25)
    links = np.eye(25)
    links[0, 1] = links[1, 0] = 1
    assert ranks.variance(np.ones(25), links) == pytest.approx(27 / 25**2 + (9 * 4 + 1) / 19**2)
    assert Ranks.of(values, np.full(25, 7), among).middle == pytest.approx(ranks.middle)


def test_inertia_is_that_of_an_autoregression():
    noise = np.random.default_rng(0).standard_normal(20_000)
    assert _inertia(np.convolve(noise, 0.6 ** np.arange(40))) == pytest.approx(1.6 / 0.4, rel=0.05)


@pytest.mark.parametrize(
    ("calibrating", "grouped", "classes", "repeated"),
    [
        (15, 1, np.arange(12) % 3, 1),
        (90, 1, np.arange(90) % 3, 1),
        (90, 1, np.full(60, 2), 1),  # the loosest class alone
        (15, 6, np.arange(90) % 3, 1),
        (90, 1, np.arange(12) % 3, 8),
    ],
)
def test_false_alarms_are_rare(calibrating, grouped, classes, repeated):
    rng = np.random.default_rng(calibrating + grouped)
    found = Counter(
        baseline_of(rng, calibrating, grouped).compare(*drawn(rng, classes, repeated)).diagnosis
        for _ in range(150)
    )
    assert found["shift"] + found["unlike"] <= 3
    assert found["unchanged"] + found["too_few"] >= 140


def test_a_shift_is_told_from_unknowns():
    rng, classes, shifts, mixes = np.random.default_rng(0), np.arange(100) % 3, [], []
    for _ in range(40):
        baseline, batch = baseline_of(rng, 150), drawn(rng, classes)
        shifts.append(baseline.compare(*moved(batch, 1.0)))
        mixes.append(baseline.compare(*moved(batch, 4.0 * (np.arange(100) < 25)[:, None])))
    assert sum(each.diagnosis == "shift" for each in shifts) >= 38
    assert sum(each.diagnosis == "unknowns" for each in mixes) >= 38
    assert np.mean([each.unknown_share for each in mixes]) == pytest.approx(0.25, abs=0.03)
    assert np.mean([each.unknown_share for each in shifts]) < 0.15
    assert all(each.drifted == (each.p_value <= 0.05) for each in shifts + mixes)
    assert baseline.compare(*moved(batch, 4.0)).diagnosis == "unlike"


def test_noise_that_has_no_direction_is_a_shift_too():
    rng = np.random.default_rng(0)
    noisy = moved(drawn(rng, np.zeros(300, int)), 0.9 * rng.standard_normal((300, WIDTH)))
    assert baseline_of(rng, 300).compare(*noisy).diagnosis == "shift"


def test_repeated_calibration_rows_do_not_make_the_other_rows_look_strange():
    rng = np.random.default_rng(0)
    baseline, batch = baseline_of(rng, 210), drawn(rng, np.arange(200) % 3)
    scores, labels = baseline.calibration.scores, baseline.calibration.labels
    more = Calibration(np.r_[scores, [0] * 90], np.r_[labels, [0] * 90], np.arange(300))
    assert replace(baseline, calibration=more).compare(*batch) == baseline.compare(*batch)


def test_it_says_when_it_cannot_tell():
    rng = np.random.default_rng(0)
    baseline, far = baseline_of(rng, 90), moved(drawn(rng, np.arange(60) % 3), 4.0)
    own_scores = replace(baseline.calibration, kind="uncalibrated")
    found = [
        baseline.compare(*(column[:9] for column in far)),
        baseline.compare(*moved(drawn(rng, np.arange(2), alike=50), 4.0)),
        baseline_of(rng, 3).compare(*far),
        baseline_of(rng, 1, alike=50).compare(*far),
        replace(baseline, calibration=own_scores).compare(*far),
    ]
    assert [each.diagnosis for each in found] == ["too_few"] * 4 + ["uncalibrated"]
    assert {(each.drifted, each.p_value) for each in found} == {(False, 1)}

"""The drift test's formulas, and its error rates by seeded simulation."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from made_up import table_of
from scipy import stats
from scipy.integrate import quad

from openset.conformal.calibration import Calibration
from openset.monitoring.dependence import Dependence, autocorrelation_inflation
from openset.monitoring.discriminant import Discriminant, _WithinClassScatter
from openset.monitoring.drift import Baseline
from openset.monitoring.fisher import f_cdf, global_null_p_value, partial_conjunction_p_value
from openset.monitoring.ranks import Ranks
from openset.samples.table import Role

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


def independent(count):
    return Dependence(np.eye(count, dtype=bool))


def ranks_among(known_scores, scores, groups=None):
    """Rank the scores within a single class."""
    groups = np.arange(len(known_scores)) if groups is None else groups
    known = Calibration(known_scores, np.zeros(len(known_scores), int), groups)
    return Ranks.of(scores, np.zeros(len(scores), int), known)


def test_the_scores_of_a_rank_are_means_over_its_interval():
    ranks = ranks_among(np.array([1.0, 2, 2, 3]), np.array([0, 1.5, 2, 9]))
    intervals = [(0, 0.2), (0.2, 0.4), (0.2, 0.8), (0.8, 1)]  # a tie widens the third
    assert np.c_[ranks.low, ranks.high] == pytest.approx(np.array(intervals))
    for row, (low, high) in enumerate(intervals):
        ordinariness = quad(lambda u: -np.log(u), low, high)[0] / (high - low)
        strangeness = quad(lambda u: -np.log1p(-u), low, high)[0] / (high - low)
        assert ranks.ordinariness()[row] == pytest.approx(ordinariness)
        assert ranks.strangeness()[row] == pytest.approx(strangeness)


def test_a_class_without_enough_scores_is_ranked_among_all():
    known = Calibration(np.arange(9.0), np.array([0] * 7 + [1] * 2), np.arange(9))
    scores = np.full(3, 6.5)
    assert Ranks.of(scores, np.arange(3), known).low == pytest.approx([7 / 8, 0, 7 / 10])
    pooled = Ranks.of(scores, np.arange(3), known, min_class_size=3)
    assert pooled.low == pytest.approx([7 / 8, 7 / 10, 7 / 10])


def test_the_share_of_unknowns_is_storeys():
    one_in_each_gap = np.arange(20) + 0.5
    ranks = ranks_among(np.arange(1.0, 20), np.r_[one_in_each_gap, np.full(5, 99)])
    assert ranks.unknown_share() == pytest.approx(5 / 25)


def test_effective_sizes_count_groups_classes_and_near_copies():
    in_pairs = ranks_among(np.arange(19.0), np.zeros(5), groups=np.arange(19) // 2)
    assert in_pairs.reference_size() == pytest.approx(19**2 / (9 * 2**2 + 1))
    known = Calibration(np.arange(30.0), np.array([0] * 10 + [1] * 20), np.arange(30))
    two_classes = Ranks.of(np.zeros(4), np.array([0, 1, 1, 1]), known)
    assert two_classes.reference_size() == pytest.approx(1 / (0.25**2 / 10 + 0.75**2 / 20))
    dependence = Dependence.of(np.array([[0], [5], [0.1], [9]]), radius=1)
    assert dependence.effective_sample_size() == pytest.approx(4**2 / (2**2 + 1 + 1))
    assert dependence.groups().tolist() == [0, 1, 0, 3]


def test_the_variance_inflation_is_that_of_an_autoregression():
    noise = np.random.default_rng(0).standard_normal(20_000)
    series = np.convolve(noise, 0.6 ** np.arange(40))
    assert autocorrelation_inflation(series) == pytest.approx(1.6 / 0.4, rel=0.05)
    assert autocorrelation_inflation(np.ones(10)) == 1


@pytest.mark.parametrize("degrees", [(6, 20), (24, 300), (60, 10), (1200, 400)])
def test_the_f_distribution_is_scipys(degrees):
    for probability, tolerance in ((0.001, 0.0007), (0.025, 0.002), (0.5, 0.003), (0.95, 0.002)):
        ratio = stats.f.ppf(probability, *degrees)
        assert f_cdf(ratio, *degrees) == pytest.approx(probability, abs=tolerance)


def test_with_endless_known_scores_both_tests_are_fishers():
    uniform = np.linspace(0, 1, 100_001)[1:-1]
    values = np.random.default_rng(0).uniform(size=40) ** 0.8
    ranks = ranks_among(uniform, values)
    statistic = stats.combine_pvalues(1 - values).statistic
    expected = stats.chi2.sf(statistic / 1.05, 80)
    assert global_null_p_value(ranks, independent(40)) == pytest.approx(expected, rel=0.02)
    expected = 1 - stats.combine_pvalues(np.sort(values)[:30]).pvalue
    found = partial_conjunction_p_value(ranks, independent(40), known_share=0.75)
    assert found == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("calibrating", "known"), [(10, 30), (30, 3), (100, 30)])
def test_the_partial_conjunction_test_keeps_its_level_in_the_worst_case(calibrating, known):
    """In the worst case, exactly the stated share is known and the rest are as far as can be."""
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(1000):
        scores = np.r_[rng.uniform(size=known), np.full(3 * known, 2)]
        ranks = ranks_among(rng.uniform(size=calibrating), scores)
        p_values.append(partial_conjunction_p_value(ranks, independent(len(scores)), 0.25))
    # The F distribution is an approximation, and a little too bold with only ten known scores.
    assert 0.03 < np.mean(np.array(p_values) <= 0.05) < 0.08


def test_the_discriminant_solves_the_ridged_scatter():
    rng = np.random.default_rng(0)
    _, labels, embeddings = drawn(rng, np.arange(30) % 3)
    offsets = embeddings - np.array([embeddings[labels == label].mean(axis=0) for label in labels])
    scatter = offsets.T @ offsets
    ridge = 0.3 * np.linalg.eigvalsh(scatter).mean()
    vector = rng.standard_normal(WIDTH)
    expected = ridge * np.linalg.solve(scatter + ridge * np.eye(WIDTH), vector)
    found = _WithinClassScatter(table_of(embeddings, labels)).solve(vector)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("copies", [1, 6])
def test_the_discriminant_does_not_learn_a_known_batch_by_heart(copies):
    """With more dimensions than samples, any batch could be separated from the known samples."""
    rng = np.random.default_rng(0)
    groups = np.arange(20).repeat(copies)
    mean_ranks = []
    for _ in range(60):
        discriminant = Discriminant(table_of(rng.standard_normal((40, 300)), np.arange(40) % 2))
        batch = rng.standard_normal((20, 300))[groups]
        mean_ranks.append(discriminant.ranks(batch, groups % 2, groups).middle.mean())
    assert np.mean(mean_ranks) == pytest.approx(0.5, abs=0.05)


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


@pytest.mark.parametrize(("unknowns", "most_drifted"), [(50, 0), (70, 4)])
@pytest.mark.parametrize("distance", [0.7, 1.2, 4])  # the nearer take middling ranks
def test_a_batch_of_many_new_classes_has_not_drifted(unknowns, most_drifted, distance):
    rng = np.random.default_rng(0)
    is_unknown = np.arange(100) < unknowns
    drifted = 0
    for _ in range(60):
        batch = moved(drawn(rng, np.arange(100) % 3), distance * is_unknown[:, None])
        drifted += baseline_of(rng, 150).compare(*batch).drifted
    assert drifted <= most_drifted


def test_a_shift_is_told_from_unknowns():
    rng = np.random.default_rng(0)
    shifts = []
    mixes = []
    for _ in range(40):
        baseline = baseline_of(rng, 150)
        batch = drawn(rng, np.arange(100) % 3)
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


def test_a_change_that_leaves_the_novelty_as_it_was_is_no_drift():
    rng = np.random.default_rng(0)
    novelty, classes, embeddings = drawn(rng, np.arange(100) % 3)
    assert baseline_of(rng, 150).compare(novelty, classes, embeddings + 3).diagnosis == "unchanged"


def test_a_batch_is_compared_with_the_held_out_examples_if_there_are_any():
    """The other examples may lie elsewhere, as after calibrating anew for another camera."""
    rng = np.random.default_rng(0)
    baseline = baseline_of(rng, 60)
    held_out = replace(baseline.examples, roles=np.full(60, Role.CALIBRATION))
    _, labels, embeddings = moved(drawn(rng, np.arange(300) % 3), -3.0)
    examples = held_out.joined(table_of(embeddings, labels))
    half_new = moved(drawn(rng, np.arange(100) % 3), 4.0 * (np.arange(100) < 50)[:, None])
    assert replace(baseline, examples=examples).compare(*half_new).diagnosis == "unknowns"


@pytest.mark.parametrize("examples_of_class", [0, 1])
def test_a_class_with_hardly_any_examples_does_not_look_shifted(examples_of_class):
    rng = np.random.default_rng(0)
    baseline = baseline_of(rng, 150)
    labels = baseline.examples.labels
    kept = np.r_[np.flatnonzero(labels == 0)[:examples_of_class], np.flatnonzero(labels > 0)]
    baseline = replace(baseline, examples=baseline.examples[kept])
    half_new = moved(drawn(rng, np.zeros(100, int)), 4.0 * (np.arange(100) < 50)[:, None])
    assert baseline.compare(*half_new).diagnosis == "unknowns"


def test_classes_of_one_example_are_tested_on_the_novelty_alone():
    rng = np.random.default_rng(0)
    baseline = baseline_of(rng, 60)
    baseline = replace(baseline, examples=baseline.examples[np.arange(3)])
    novelty, classes, embeddings = drawn(rng, np.arange(60) % 3)
    assert baseline.compare(novelty + 20, classes, 100 * embeddings).diagnosis == "unlike"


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

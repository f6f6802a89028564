"""Ranks, p-values and thresholds: by their definitions, in ONNX, and by seeded simulation."""

import numpy as np
import onnxruntime
import pytest

from openset.base.graph_builder import GraphBuilder
from openset.conformal.calibration import Calibration
from openset.conformal.graph import p_value_in_onnx


def calibration_of(scores, **more):
    count = len(scores)
    return Calibration(np.array(scores, float), np.zeros(count, int), np.arange(count), **more)


def p_values(calibration, novelty):
    return calibration.p_values(np.array(novelty, float), np.zeros(len(novelty), int))


def any_calibration(rng):
    """Draw one with four classes of uneven size, of which some may be empty."""
    count = rng.integers(1, 150)
    closest = rng.choice(4, count, p=rng.dirichlet(np.ones(4)))
    return calibration_of(
        rng.standard_t(2, count) + closest,
        closest=closest if rng.random() < 0.5 else None,
        removal_risk=rng.choice([0, 0.005]),
    )


@pytest.mark.parametrize("percent", [1, 5, 10, 29, 57])
@pytest.mark.parametrize("count", [99, 100, 199])
def test_whole_ranks_count_the_scores_that_are_at_least_as_high(percent, count):
    scores = np.random.default_rng(count).integers(0, 150, count)
    new = np.arange(-1, 152)
    calibration = calibration_of(scores, interpolated=False)
    at_least = np.array([(scores >= value).sum() for value in new])
    np.testing.assert_allclose(p_values(calibration, new), (1 + at_least) / (count + 1))
    expected = 100 * (1 + at_least) <= percent * (count + 1)
    np.testing.assert_array_equal(new > calibration.threshold(percent / 100), expected)


def test_evenly_spaced_scores_give_the_weibull_quantile():
    calibration = calibration_of(scores := np.arange(31))
    for rate in (0.05, 0.13, 0.5):
        expected = np.quantile(scores, 1 - rate, method="weibull")
        assert calibration.threshold(rate) == pytest.approx(expected)
    assert p_values(calibration, [99, 29.25, -1]) == pytest.approx(np.array([1, 1.75, 32]) / 32)


def test_one_odd_sample_does_not_set_the_threshold():
    calibration = calibration_of([*range(30), 1000])
    scale = (22.5 - 15) / np.log(2)
    assert calibration.threshold(0.05) == pytest.approx(29 + (1 / 0.6 - 1) * scale)


def test_too_few_samples_give_the_lowest_rate_that_they_can():
    five = calibration_of(range(5))
    assert (five.threshold(0.05), five.expected_rate(0.05), five.count_missing_samples(0.05)) == (
        4,
        1 / 6,
        14,
    )
    assert calibration_of(range(19)).count_missing_samples(0.05) == 0
    assert five.threshold(0) == np.inf


def test_a_ceiling_on_the_threshold_is_paid_for_in_the_stated_rate():
    three = calibration_of([1, 2, 3])
    assert three.flagging_from(5) == three
    lowered = three.flagging_from(2.5)
    assert (lowered.threshold(0.05), lowered.expected_rate(0.05)) == (2.5, 1.5 / 4)
    assert three.flagging_from(0).threshold(0.05) == 1


def test_the_risk_of_a_wrong_removal_counts_against_the_rate():
    plain = calibration_of(range(199))
    risky = calibration_of(range(199), removal_risk=0.005)
    assert risky.threshold(0.05) == plain.threshold(0.045)
    assert risky.expected_rate(0.05) == pytest.approx(0.05)


@pytest.mark.parametrize("seed", range(40))
def test_unknown_exactly_when_p_is_at_most_the_rate(seed):
    rng = np.random.default_rng(seed)
    calibration = any_calibration(rng)
    closest = rng.integers(4, size=2000)
    novelty = 2 * rng.standard_t(2, 2000) + closest
    found = calibration.p_values(novelty, closest)
    for rate in (0.001, 0.01, 0.05, 0.13, 0.4):
        flagged = novelty > calibration.thresholds(rate, 4)[closest]
        np.testing.assert_array_equal(flagged, found <= max(rate, calibration.lowest_rate))


@pytest.mark.parametrize("seed", range(8))
def test_the_graph_gives_the_same_p_values(seed):
    rng = np.random.default_rng(seed)
    calibration = any_calibration(rng) if seed else calibration_of(range(9), interpolated=False)
    g = GraphBuilder()
    g.add_alias(p_value_in_onnx(g, calibration, 4, "novelty", "closest"), "p")
    inputs = {"novelty": (np.float64, []), "closest": (np.int64, [])}
    graph = g.model(inputs, {"p": (np.float64, [])}).SerializeToString()
    session = onnxruntime.InferenceSession(graph)
    novelty = np.append(3 * rng.standard_t(2, 60), calibration.scores[:5])
    closest = rng.integers(4, size=len(novelty))
    found = [
        session.run(None, {"novelty": np.array(score), "closest": np.array(label)})[0]
        for score, label in zip(novelty, closest, strict=True)
    ]
    np.testing.assert_allclose(found, calibration.p_values(novelty, closest))


TAILS = {
    "uniform": lambda rng, size: rng.random(size),
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "odd ones": lambda rng, size: rng.normal(size=size) + 1000 * (rng.random(size) - 0.96).clip(0),
}


@pytest.mark.parametrize("count", [22, 25, 31, 37])
@pytest.mark.parametrize("tail", TAILS)
def test_interpolating_uses_the_rate_and_keeps_it(tail, count):
    rng = np.random.default_rng(count)
    population = np.sort(TAILS[tail](rng, 100_000))
    thresholds = [calibration_of(each).threshold(0.05) for each in TAILS[tail](rng, (1000, count))]
    assert 0.04 < 1 - np.searchsorted(population, thresholds).mean() / 100_000 < 0.055


def test_the_stated_range_holds_nine_times_in_ten():
    uniform = np.random.default_rng(0).random((2000, 100))
    rates = np.array([1 - calibration_of(scores).threshold(0.05) for scores in uniform])
    low, high = calibration_of(uniform[0]).rate_range(0.05)
    assert (round(low, 2), round(high, 2)) == (0.02, 0.09)
    assert ((low < rates) & (rates < high)).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("sizes", [[20] * 10, [200, 40, 5], [60] + [5] * 20])
def test_by_class_the_rate_holds_overall_and_in_each_class_that_can_reach_it(sizes):
    rng = np.random.default_rng(0)
    spreads = np.linspace(1, 5, len(sizes))  # the smallest classes are the loosest
    closest = np.repeat(np.arange(len(sizes)), sizes)
    rates = np.array([0.01, 0.03, 0.05, 0.1, 0.3])
    flagged = []
    for _ in range(300):
        calibration = calibration_of(rng.exponential(spreads[closest]), closest=closest)
        flagged.append([np.exp(-calibration.thresholds(r, len(sizes)) / spreads) for r in rates])
    by_class = np.mean(flagged, axis=0)
    assert (np.average(by_class, axis=1, weights=sizes) < 1.08 * rates).all()
    reachable = np.outer(rates, np.add(sizes, 1)) >= 1
    assert (by_class < 1.15 * rates[:, None])[reachable].all()
    assert (by_class > 0).all()

"""The rate of false alarms an hour, by simulation, and the weighing of a stream."""

import numpy as np
import pytest
from scipy.stats import lomax

from openset.conformal.calibration import Calibration
from openset.model.verdict import Verdict
from openset.monitoring.evidence import Evidence
from openset.workflows.watch.events import announce_changes
from openset.workflows.watch.sources import Moment


def calibration_of(scores):
    return Calibration(scores, np.zeros(len(scores), int), np.arange(len(scores)))


def alarms(novelty, calibration, evidence, fps=1):
    threshold = calibration.threshold(0.05)
    stream = (
        (Moment(n, n / fps, ""), Verdict(novelty=each, is_unknown=each > threshold))
        for n, each in enumerate(novelty.tolist())
    )
    return [event["time"] for event in announce_changes(stream, 3, evidence) if event["is_unknown"]]


@pytest.mark.parametrize("kind", ["normal", "exponential", "gumbel"])
@pytest.mark.parametrize("asked", [60, 10])
@pytest.mark.parametrize("count", [19, 200])
def test_false_alarms_keep_to_the_rate_an_hour(kind, asked, count):
    draw = getattr(np.random.default_rng(0), kind)
    counted = weighed = 0
    for _ in range(72):  # two hours in all
        calibration = calibration_of(draw(size=count))
        held = np.repeat(draw(size=100), 3)  # a new picture each second, at three frames
        counted += len(alarms(held, calibration, None, 3))
        weighed += len(alarms(held, calibration, Evidence.of(calibration, asked), 3))
    assert counted > 200
    assert weighed <= 2 * asked


def test_the_tail_gives_uniform_p_values_for_exponential_scores():
    rng = np.random.default_rng(0)
    surprises = [
        Evidence.of(calibration_of(rng.exponential(size=19)), 10).surprise(new)
        for new in rng.exponential(size=6000)
    ]
    for p in (0.3, 0.05, 0.01):
        assert np.mean(np.exp(-np.array(surprises)) <= p) == pytest.approx(p, rel=0.25)


def test_a_second_is_worth_the_power_martingales_factor():
    evidence = Evidence.of(calibration_of(np.arange(21.0)), 1)
    p = lomax.sf(30 - 10, 10, scale=sum(range(11))) / 2
    assert evidence.gain_from_frame(30, 0.5) == pytest.approx(np.log(0.2 * p**-0.8) / 2)
    assert evidence.gain_from_frame(30, 60) == evidence.gain_from_frame(30, 1)
    assert np.exp(evidence.needed) == pytest.approx(720)


@pytest.mark.parametrize(("augmented", "share"), [(False, 0.16), (True, 0.08)])
def test_a_few_scores_lean_on_the_usual_spread(augmented, share):
    evidence = Evidence.of(calibration_of(2 + 0.1 * np.arange(-2, 3)), 10, augmented=augmented)
    assert evidence.total_excess == pytest.approx(0.3 + 14 * 2 * share)
    assert evidence.tail_samples == 2 + 14


@pytest.mark.parametrize("fps", [10, 30])
def test_the_stranger_the_sooner_whatever_the_frame_rate(fps):
    calibration = calibration_of(np.random.default_rng(0).exponential(size=20_000))
    evidence = Evidence.of(calibration, 10)
    (faint,), (clear,), (blatant,) = (
        alarms(np.full(5 * fps, level), calibration, evidence, fps) for level in (4, 8, 500)
    )
    assert faint == pytest.approx(np.log(72) / (np.log(0.2) + 0.8 * 4), abs=0.3)
    assert faint > clear > blatant == round(2 / fps, 3)


def test_a_flickering_stranger_is_caught_but_one_odd_frame_is_not():
    calibration = calibration_of(np.random.default_rng(0).normal(size=2000))
    evidence = Evidence.of(calibration, 10)
    flicker = np.tile([6.0, 6, 1], 20)
    assert not alarms(flicker, calibration, None, 10)
    assert len(alarms(flicker, calibration, evidence, 10)) == 1
    assert not alarms(1e6 * (np.arange(200) % 20 == 0), calibration, evidence, 10)

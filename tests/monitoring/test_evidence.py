"""The rate of false alarms an hour, by simulation, and the weighing of a stream."""

import numpy as np
import pytest

from openset.conformal.calibration import Calibration
from openset.model.verdict import Verdict
from openset.monitoring.evidence import Evidence
from openset.workflows.watch.events import changes
from openset.workflows.watch.sources import Moment


def calibration_of(scores):
    return Calibration(scores, np.zeros(len(scores), int), np.arange(len(scores)))


def alarms(novelty, calibration, evidence, fps=1):
    threshold = calibration.threshold(0.05)
    stream = (
        (Moment(n, n / fps, ""), Verdict(novelty=each, is_unknown=each > threshold))
        for n, each in enumerate(novelty.tolist())
    )
    return [event["time"] for event in changes(stream, 3, evidence) if event["is_unknown"]]


@pytest.mark.parametrize("kind", ["normal", "exponential", "gumbel"])
@pytest.mark.parametrize("asked", [60, 5])
def test_false_alarms_keep_to_the_rate_an_hour(kind, asked):
    draw, hours = getattr(np.random.default_rng(0), kind), 2
    calibration = calibration_of(draw(size=2000))
    held = np.repeat(draw(size=3600 * hours), 4)  # a new picture each second, at four frames
    assert len(alarms(held, calibration, None, 4)) > 100 * hours
    assert len(alarms(held, calibration, Evidence.of(calibration, asked, 0.05), 4)) <= asked * hours


def test_normal_scores_give_the_log_likelihood_ratio():
    scores = np.random.default_rng(0).normal(25, 2, 100_000)
    evidence = Evidence.of(calibration_of(scores), 1, 0.1)
    ratio = ((33 - 25) ** 2 - (33 - 31) ** 2) / (2 * 2**2)  # of a move to 31, at 33
    assert evidence.worth(33, 0.5) == pytest.approx(ratio / 2, rel=0.07)
    assert evidence.worth(33, 60) == evidence.worth(33, 1)
    assert np.exp(evidence.needed) == pytest.approx(3600)


@pytest.mark.parametrize(("augmented", "share"), [(False, 0.18), (True, 0.08)])
@pytest.mark.parametrize("step", [0, 0.1])
def test_a_few_scores_lean_on_the_usual_spread(augmented, share, step):
    calibration = calibration_of(1 + step * np.arange(-2, 3))
    deviation = ((10 * step**2 + 30 * share**2) / 34) ** 0.5
    evidence = Evidence.of(calibration, 10, 0.05, augmented=augmented)
    assert evidence.worth(1 + 2.5 * deviation, 1) == pytest.approx(3)


@pytest.mark.parametrize("fps", [10, 30])
def test_the_stranger_the_sooner_whatever_the_frame_rate(fps):
    calibration = calibration_of(np.random.default_rng(0).normal(size=20_000))
    evidence = Evidence.of(calibration, 10, 0.1)
    (faint,), (clear,), (blatant,) = (
        alarms(np.full(5 * fps, level), calibration, evidence, fps) for level in (2.5, 5, 500)
    )
    assert faint == pytest.approx(np.log(360) / 3, abs=0.3)
    assert faint > clear > blatant == round(2 / fps, 3)


def test_a_flickering_stranger_is_caught_but_one_odd_frame_is_not():
    calibration = calibration_of(np.random.default_rng(0).normal(size=2000))
    evidence, flicker = Evidence.of(calibration, 10, 0.1), np.tile([6.0, 6, 1], 20)
    assert not alarms(flicker, calibration, None, 10)
    assert len(alarms(flicker, calibration, evidence, 10)) == 1
    assert not alarms(1e6 * (np.arange(200) % 20 == 0), calibration, evidence, 10)

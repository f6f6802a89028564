"""``adapt`` and ``false_discovery``: what they gain, and their rates by simulation."""

import json

import numpy as np
import pytest
from made_up import rows_of
from scipy.stats import false_discovery_control

from openset import OneClassDetector, OpenSetClassifier
from openset.conformal.calibration import Calibration
from openset.conformal.discoveries import discovery_rate

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def flagged_by_kind(batch, draws, **choices):
    """Two classes are known, and the third kind lies only a little way off."""
    flags = []
    for rng in map(np.random.default_rng, range(draws)):
        model = OpenSetClassifier(scorer="knn").fit(*rows_of(rng, [100, 100], apart=3))
        rows, kinds = rows_of(rng, batch, apart=3)
        flags.append(model.predict(rows, **choices) == -1)
    return np.array(flags)[:, kinds < 2].mean(), np.array(flags)[:, kinds == 2].sum() / draws


@pytest.mark.parametrize("batch", [(100, 100, 0), (190, 10, 0), (3, 2, 0), (100, 100, 100)])
def test_adapting_keeps_the_rate(batch):
    assert flagged_by_kind(batch, 20 if sum(batch) > 5 else 60, adapt=True)[0] < 0.065


def test_adapting_catches_more_of_a_kind_that_crowds():
    plain, adapted = (flagged_by_kind((100, 100, 100), 4, adapt=on)[1] for on in (False, True))
    assert adapted > plain + 20


def test_a_burst_of_one_known_sample_is_no_new_kind():
    flagged = []
    for rng in map(np.random.default_rng, range(12)):
        detector, rows = OneClassDetector().fit(rows_of(rng, [150])[0]), rows_of(rng, [100])[0]
        burst = rows[0] + 0.01 * rng.normal(size=(60, 16))
        flagged.append(np.mean(detector.predict(np.vstack([rows, burst]), adapt=True)[100:] == -1))
    assert np.mean(flagged) < 0.2


def test_the_list_is_benjamini_and_hochbergs():
    for rng in map(np.random.default_rng, range(30)):
        calibration = Calibration(rng.normal(size=200), *np.zeros((2, 200), int))
        novelty = rng.normal(size=80) + 3 * (rng.random(80) < 0.3)
        p_values = calibration.p_values(novelty, np.zeros(80, int))
        expected = false_discovery_control(p_values) <= 0.13
        threshold = calibration.threshold(discovery_rate(p_values, 0.13))
        np.testing.assert_array_equal(novelty > threshold, expected)


@pytest.mark.parametrize("adapt", [False, True])
def test_the_share_of_a_list_that_is_wrong(adapt):
    wrong, found = [], []
    for rng in map(np.random.default_rng, range(25)):
        detector = OneClassDetector(scorer="knn").fit(rows_of(rng, [200], apart=4)[0])
        rows, kinds = rows_of(rng, [160, 40], apart=4)
        listed = kinds[detector.predict(rows, adapt=adapt, false_discovery=0.1) == -1]
        wrong.append((listed == 0).sum() / max(1, len(listed)))
        found.append(listed.sum() / 40)
    assert np.mean(wrong) < 0.11
    assert np.mean(found) > 0.4


def test_the_commands_adapt_and_leave_the_model(openset, model_file, photos, tmp_path):
    before, test = model_file.read_bytes(), photos / "test"
    (broken := tmp_path / "broken.png").write_bytes(b"")
    plain = openset("predict", model_file, test, broken).rows
    outcome = openset(
        "predict", model_file, test, broken, "--adapt", "--report", tmp_path / "r.html"
    )
    assert [(row["path"], row["error"]) for row in outcome.rows] == [
        (row["path"], row["error"]) for row in plain
    ]
    assert [row["novelty"] for row in outcome.rows] != [row["novelty"] for row in plain]
    rows = [row for row in outcome.rows if not row["error"]]
    assert all((float(row["p_value"]) <= 0.05) == (row["label"] == "unknown") for row in rows)
    figures = json.loads(openset("evaluate", model_file, test, "--adapt", "--json").out)
    caught = [row["label"] == "unknown" for row in rows if "stripes" in row["path"]]
    assert figures["unknown_recall"] == np.mean(caught) == 1
    assert model_file.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--adapt --resume -o OUT", "whole batch"),
        ("--false-discovery 0.1 --false-alarm 0.1", "give one"),
        ("--false-discovery 10", "false-discovery rate"),
    ],
)
def test_choices_that_do_not_go_together(flags, words, openset, model_file, photos, tmp_path):
    flags = [tmp_path / "out.csv" if word == "OUT" else word for word in flags.split()]
    openset("predict", model_file, photos / "test", *flags).refused(words)

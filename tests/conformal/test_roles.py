"""Which rows calibrate, and what keeps a large fit bounded."""

import re

import numpy as np
import pytest
from made_up import blobs, fitted_on, table_of

from openset import OpenSetClassifier
from openset.conformal import splits
from openset.executors.executor import LocalExecutor
from openset.model.file.reading import load_model
from openset.model.notes import shortfall
from openset.samples.splits import subsample
from openset.samples.table import Role
from openset.workflows import update


@pytest.mark.parametrize(
    ("most", "counts"), [(2, [1, 1, 1]), (23, [3, 10, 10]), (999, [3, 40, 200])]
)
def test_a_draw_spares_the_small_classes(most, counts):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(range(3), [3, 40, 200]))
    rows = subsample(labels, rng, most)
    assert np.bincount(labels[rows]).tolist() == counts
    assert (np.diff(rows) > 0).all()


def test_bounded_examples_keep_the_rate_and_their_names(monkeypatch):
    monkeypatch.setattr(splits, "MOST_EXAMPLES", 900)
    known, fresh = (blobs(np.random.default_rng(seed), each=2000) for seed in (0, 1))
    estimator = OpenSetClassifier(0.1, scorer="knn").fit(known.embeddings, known.labels)
    rows = [int(name[1:]) for name in estimator._model.examples.ids]
    assert np.bincount(estimator._model.examples.roles).tolist() == [450, 1200]
    np.testing.assert_array_equal(estimator._model.examples.embeddings, known.embeddings[rows])
    assert 0.06 < (estimator.predict(fresh.embeddings) == -1).mean() < 0.14


@pytest.mark.parametrize("flags", [[], ["--method", "fd", "--steps", 2, "--size", 8]])
def test_fit_says_what_it_left_out(flags, openset, photos, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "MOST_EXAMPLES", 30)
    flags = flags or [*tiny, "--keep-suspects"]
    out = openset("fit", photos / "train", "-o", tmp_path / "m", *flags).out
    model = load_model(tmp_path / "m")
    assert np.bincount(model.examples.roles).tolist() == [15, 19]
    assert model.examples.counts.sum() == 60
    assert f"not the other {60 - len(model.examples.thumbnails)}" in out
    classes = [model.classes[label] for label in model.examples.labels]
    assert [name.split("/")[-2] for name in model.examples.ids] == classes


def uneven(rng, count):
    """Four rows in five are of one loose class, and the rest of 20 tight ones."""
    labels = np.where(rng.random(count) < 0.8, 0, rng.integers(1, 21, count))
    spread = np.where(labels == 0, 1, 0.2)[:, None]
    return table_of(8 * np.eye(21)[labels] + spread * rng.standard_normal((count, 21)), labels)


def false_alarms(model, fresh):
    threshold = model.calibration.threshold(model.false_alarm())
    return (model.scorer.score(fresh.embeddings).novelty > threshold).mean()


@pytest.mark.filterwarnings("ignore:there are too many samples to cross-fit")
@pytest.mark.parametrize("calibration", ["auto", "cross-fit"])
def test_past_the_bound_uneven_classes_keep_the_rate_through_corrections(calibration, monkeypatch):
    monkeypatch.setattr(splits, "MOST_EXAMPLES", 4000)
    rng, settings = np.random.default_rng(0), {"calibration": calibration}
    model = fitted_on(uneven(rng, 16_000), scorer="centroid", settings=settings)
    fresh = uneven(rng, 20_000)
    assert np.bincount(model.examples.labels[model.examples.roles == Role.TRAIN])[0] < 110
    assert false_alarms(model, fresh) == pytest.approx(0.05, abs=0.012)
    fewer = update.remove(model, "20")
    assert false_alarms(fewer, fresh[fresh.labels < 20]) == pytest.approx(0.05, abs=0.012)
    new = uneven(rng, 16_000)
    more = update._refit_model(model, model.examples.joined(new), LocalExecutor())
    assert (len(more.calibration.scores), more.examples.counts.sum()) == (
        pytest.approx(4000, abs=100),
        32_000,
    )
    assert false_alarms(more, fresh) == pytest.approx(0.05, abs=0.012)


def test_400_000_rows_allow_one_false_alarm_in_10_000():
    rows = np.random.default_rng(0).standard_normal((400_000, 2))
    calibration = fitted_on(table_of(rows, np.zeros(len(rows), int)), scorer="centroid").calibration
    assert calibration.expected_rate(1e-4) <= 1e-4


@pytest.mark.parametrize(
    ("rows", "false_alarm", "calibration"),
    [(50, 0.01, "auto"), (50, 0.02, "held-out"), (9000, 1e-4, "auto"), (15_000, 5e-5, "auto")],
)
def test_the_advice_to_add_samples_is_true(rows, false_alarm, calibration, monkeypatch):
    monkeypatch.setattr(splits, "MOST_EXAMPLES", 12_000)

    def advice(count):
        samples = blobs(np.random.default_rng(0), 1, count, 2)
        config = {"scorer": "centroid", "settings": {"calibration": calibration}}
        return shortfall(fitted_on(samples, false_alarm=false_alarm, **config), false_alarm)

    more = int(re.search(r"takes ([\d,]+) more", advice(rows))[1].replace(",", ""))
    assert advice(rows + more) is None
    assert "takes 1 more" in advice(rows + more - 1)


def test_a_lower_rate_than_was_fitted_for_may_need_only_a_new_fit():
    samples = blobs(np.random.default_rng(0), 1, 9000, 2)
    assert shortfall(fitted_on(samples, scorer="centroid"), 4e-4).endswith(
        "that takes a new fit at that rate"
    )
    assert shortfall(fitted_on(samples, scorer="centroid", false_alarm=4e-4), 4e-4) is None


@pytest.mark.parametrize(
    ("rows", "classes", "rate", "holds_out"),
    [
        (3000, 10, 0.05, False),
        (3010, 10, 0.05, True),
        (8000, 10, 0.05, True),
        (8000, 400, 0.05, False),
        (8400, 1200, 0.05, True),
        (8000, 10, 0.0002, False),
    ],
)
def test_rows_are_cross_fitted_only_where_held_out_ones_would_be_missed(
    rows, classes, rate, holds_out
):
    samples = table_of(np.random.default_rng(0).random((rows, 2)), np.arange(rows) % classes)
    assigned = splits.assign_roles(samples, "auto", rate, seed=0)
    assert (assigned.roles == Role.CALIBRATION).any() == holds_out

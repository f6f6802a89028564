"""What keeps a large fit bounded."""

import numpy as np
import pytest
from samples import blobs
from scipy.spatial.distance import cdist

from openset import OpenSetClassifier
from openset.methods import preparing
from openset.model.file import load_model
from openset.scoring import support
from openset.scoring.kernel import some_rows
from openset.scoring.search import Search


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-20, 0), (1e20, 0), (1, 1000)])
def test_the_search_finds_the_nearest_rows(kind, scale, offset):
    rows, queries = np.split(
        np.random.default_rng(0).normal(offset, scale, (560, 9)).astype(kind), [500]
    )
    queries[:9] = rows[:9]
    distances, found = Search(rows).nearest(queries, 3)
    every = cdist(queries, rows)
    np.testing.assert_array_equal(found, every.argsort(axis=1)[:, :3])
    np.testing.assert_allclose(distances, np.sort(every)[:, :3])


@pytest.mark.parametrize(
    ("most", "counts"), [(2, [1, 1, 1]), (23, [3, 10, 10]), (999, [3, 40, 200])]
)
def test_a_draw_spares_the_small_classes(most, counts):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(range(3), [3, 40, 200]))
    rows = some_rows(labels, rng, most)
    assert np.bincount(labels[rows]).tolist() == counts
    assert (np.diff(rows) > 0).all()


def test_bounded_examples_keep_the_rate_and_their_names(monkeypatch):
    monkeypatch.setattr(preparing, "MOST_EXAMPLES", 900)
    known, fresh = (blobs(np.random.default_rng(seed), each=2000) for seed in (0, 1))
    estimator = OpenSetClassifier(0.1, scorer="knn").fit(known.features, known.labels)
    rows = [int(name[1:]) for name in estimator._model.example_names]
    assert len(rows) == 900
    np.testing.assert_array_equal(estimator._model.examples.features, known.features[rows])
    assert 0.06 < (estimator.predict(fresh.features) == -1).mean() < 0.14


@pytest.mark.parametrize("flags", [[], ["--method", "fd", "--steps", 2, "--size", 8]])
def test_fit_says_what_it_left_out(flags, openset, photos, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "MOST_EXAMPLES", 30)
    out = openset("fit", photos / "train", "-o", tmp_path / "m", *flags or tiny).out
    model = load_model(tmp_path / "m")
    assert (~model.examples.held_out).sum() == 30
    assert f"not the other {60 - len(model.thumbnails)}" in out
    classes = [model.description.classes[label] for label in model.examples.labels]
    assert [name.split("/")[-2] for name in model.example_names] == classes


def test_many_classes_keep_their_points_beyond_the_centres(monkeypatch):
    monkeypatch.setattr(support, "MOST_ROWS", 16)
    rng = np.random.default_rng(0)
    scorer, fresh = support.Support.fit(blobs(rng, 8, 50), None, rng), blobs(rng, 8, 20)
    assert np.bincount(scorer.points.labels).tolist() == [32] * 8
    assert np.bincount(scorer.points.labels[scorer.centres]).tolist() == [2] * 8
    novelty, shares, _ = scorer.score(fresh.features)
    np.testing.assert_array_equal(shares.argmax(axis=1), fresh.labels)
    assert scorer.score(-fresh.features).novelty.min() > novelty.max()

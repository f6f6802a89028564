"""The contract that every scorer in the table keeps, and each one's formula."""

import numpy as np
import pytest
from made_up import blobs, table_of
from scipy.spatial.distance import cdist, pdist
from sklearn.covariance import oas
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from openset import OpenSetClassifier, load
from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.errors import OpensetError
from openset.scorers.general import support
from openset.scorers.numerics.geometry import Points
from openset.scorers.numerics.logistic import Head, softmax
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.numerics.spacing import Spacing
from openset.scorers.registry import SCORERS
from openset.scorers.scorer import from_arrays, to_arrays

# Those that need more than embeddings keep the contract in a file of their own.
every_scorer = pytest.mark.parametrize("name", [n for n, k in SCORERS.items() if len(k.needs) == 1])


def fitted(name, known, seed=0, **settings):
    kind = SCORERS[name]
    return kind.fit(known, kind.settings(**settings), np.random.default_rng(seed))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@every_scorer
@pytest.mark.parametrize("classes", [1, 2, 3])
def test_far_samples_are_stranger_and_near_ones_are_named(name, classes, rng):
    classes += (name, classes) == ("openmax", 1)
    scorer, fresh = fitted(name, blobs(rng, classes, 60)), blobs(rng, classes)
    near = scorer.score(fresh.embeddings)
    assert (near.probabilities.argmax(axis=1) == fresh.labels).mean() > 0.95
    np.testing.assert_allclose(near.probabilities.sum(axis=1), 1)
    for distance in (30, 1e4):
        far = scorer.score(distance * rng.standard_normal((50, 8))).novelty
        assert np.isfinite(far).all()
        share = 0.75 if name == "ocnn" else 0.5  # by its definition it sees one side only
        assert np.quantile(far, share) > np.quantile(near.novelty, 0.95)


@every_scorer
def test_a_score_depends_on_no_other_sample(name, rng):
    scorer, queries = fitted(name, blobs(rng)), 5 * rng.standard_normal((20, 8))
    together, order = scorer.score(queries), rng.permutation(20)
    alone = [scorer.score(row[None]).novelty[0] for row in queries]
    np.testing.assert_allclose(alone, together.novelty, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(
        scorer.score(queries[order]).probabilities, together.probabilities[order], 1e-8
    )


@every_scorer
def test_stored_arrays_give_the_same_scorer_as_does_the_same_seed(name, rng):
    known, queries = blobs(rng, each=50), 5 * rng.standard_normal((20, 8))
    scorer = fitted(name, known)
    stored = pack_arrays(to_arrays(scorer, "s"))
    assert stored == pack_arrays(to_arrays(fitted(name, known), "s"))
    again = from_arrays(SCORERS[name], unpack_arrays(stored), "s")
    np.testing.assert_allclose(again.score(queries).novelty, scorer.score(queries).novelty, 1e-12)


@every_scorer
@pytest.mark.parametrize(
    ("classes", "each", "width"), [(1, 1, 4), (1, 2, 1), (2, 1, 4), (3, 2, 300), (1, 5, 300)]
)
def test_the_fewest_samples_are_enough(name, classes, each, width, rng):
    classes += (name, classes) == ("openmax", 1)
    scores = fitted(name, blobs(rng, classes, each, width)).score(rng.normal(size=(3, width)))
    assert scores.probabilities.shape == (3, classes)
    assert np.isfinite(scores.novelty).all()
    np.testing.assert_allclose(scores.probabilities.sum(axis=1), 1)


@every_scorer
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_the_features_do_not_change_the_ranking(name, scale, rng):
    known, queries = blobs(rng), blobs(rng).embeddings + rng.normal(size=(90, 8))
    scaled = table_of(known.embeddings * scale, known.labels, known.groups)
    ranks = [
        scorer.score(rows).novelty.argsort().argsort()
        for scorer, rows in (
            (fitted(name, known), queries),
            (fitted(name, scaled), queries * scale),
        )
    ]
    assert np.corrcoef(ranks)[0, 1] > 0.99


@every_scorer
@pytest.mark.parametrize("names", [["b", "a"], [7, 3, 5]])
def test_the_real_fit_takes_unsorted_labels_and_saves(name, names, rng, tmp_path):
    known, fresh = blobs(rng, len(names))[rng.permutation(30 * len(names))], blobs(rng, len(names))
    estimator = OpenSetClassifier(scorer=name).fit(known.embeddings, np.array(names)[known.labels])
    estimator.save(tmp_path / "m")
    found = load(tmp_path / "m").inspect(fresh.embeddings)
    assert [each.novelty for each in found] == pytest.approx(
        [each.novelty for each in estimator.inspect(fresh.embeddings)]
    )
    assert np.mean([each.closest_class for each in found] == np.array(names)[fresh.labels]) > 0.95
    assert np.mean([each.is_unknown for each in found]) < 0.2


@every_scorer
def test_the_real_fit_takes_classes_that_overlap(name, rng):
    rows = rng.standard_normal((660, 5))
    estimator = OpenSetClassifier(scorer=name).fit(rows[:60], np.arange(60) % 2)
    assert (estimator.predict(rows[60:]) == -1).mean() < 0.2


def test_openmax_refuses_one_class(rng):
    with pytest.raises(OpensetError, match="two classes"):
        fitted("openmax", blobs(rng, 1))


def test_knn_is_the_mean_distance_to_the_nearest(rng):
    known, queries = blobs(rng), rng.normal(size=(10, 8))
    expected = np.sort(cdist(queries, known.embeddings))[:, :3].mean(axis=1)
    np.testing.assert_allclose(fitted("knn", known, neighbours=3).score(queries).novelty, expected)


def test_centroid_is_the_distance_to_the_nearest_mean(rng):
    known, queries = blobs(rng), rng.normal(size=(10, 8))
    means = [known.embeddings[known.labels == label].mean(axis=0) for label in range(3)]
    expected = cdist(queries, means).min(axis=1)
    np.testing.assert_allclose(fitted("centroid", known).score(queries).novelty, expected)


def test_templates_are_so_many_training_samples_of_each_class(rng):
    known = blobs(rng)
    scorer, queries = fitted("templates", known, templates=7), rng.normal(size=(10, 8))
    drawn = scorer.score(known.embeddings).novelty == 0
    assert np.bincount(known.labels[drawn]).tolist() == [7, 7, 7]
    expected = cdist(queries, known.embeddings[drawn]).min(axis=1)
    np.testing.assert_allclose(scorer.score(queries).novelty, expected)


@pytest.mark.parametrize(("count", "width"), [(60, 6), (12, 40)])
def test_mahalanobis_matches_scikit_learns_shrinkage(count, width, rng):
    features = rng.normal(size=(count, width)) @ rng.normal(size=(width, width)) ** 3
    mean, queries = features.mean(axis=0), rng.normal(size=(10, width))
    # count - 1 rows with the same scatter about zero: the degrees of freedom that are left.
    basis = np.linalg.qr(np.eye(count) - 1 / count)[0][:, : count - 1]
    covariance, shrinkage = oas(basis.T @ (features - mean), assume_centered=True)
    assert 0 < shrinkage < 1
    precision = np.linalg.inv(covariance * width / covariance.trace())
    expected = cdist(queries, [mean], "mahalanobis", VI=precision)[:, 0]
    scorer = fitted("mahalanobis", table_of(features, np.zeros(count, int), np.arange(count)))
    np.testing.assert_allclose(scorer.score(queries).novelty, expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_head_gives_scikit_learns_probabilities(classes, rng):
    known, queries = blobs(rng, classes), 3 * rng.normal(size=(10, 8))
    centre, scale = known.embeddings.mean(axis=0), np.sqrt(known.embeddings.var(axis=0).sum())
    other = LogisticRegression(C=20).fit((known.embeddings - centre) / scale, known.labels)
    expected = other.predict_proba((queries - centre) / scale)
    np.testing.assert_allclose(softmax(Head.fit(known).logits(queries)), expected, atol=1e-6)


def test_spacing_is_neighbour_distance_over_the_neighbours_own(rng):
    known, queries = blobs(rng), rng.normal(size=(10, 8))
    own = np.sort(cdist(known.embeddings, known.embeddings))[:, 1:6].mean(axis=1)
    distances = cdist(queries, known.embeddings)
    expected = np.sort(distances)[:, :5].mean(axis=1) / own[distances.argsort()[:, :5]].mean(axis=1)
    np.testing.assert_allclose(Spacing.fit(known).ratio(queries), expected)


@pytest.mark.parametrize("on_sphere", [False, True])
def test_support_matches_scikit_learns_kernel_ridge(on_sphere, rng):
    known, queries = blobs(rng, 3, 12), blobs(rng).embeddings + rng.normal(size=(90, 8))
    rows, labels = known.embeddings, known.labels
    if on_sphere:
        rows, queries = normalize(rows), normalize(queries)

    def outputs(rows, targets, bandwidth):
        ridge = KernelRidge(alpha=0.05, kernel="rbf", gamma=1 / bandwidth)
        return ridge.fit(rows, targets).predict(queries)

    classes = [rows[labels == label] for label in range(3)]
    whole, *spreads = (pdist(each, "sqeuclidean").mean() for each in (rows, *classes))
    joint = outputs(rows, np.eye(3)[labels], whole)
    own = [
        outputs(each, np.ones(12), 0.7 * (11 * spread + np.mean(spreads)) / 12)
        for each, spread in zip(classes, spreads, strict=True)
    ]
    covariance = sum(np.cov(each.T) for each in classes)
    root = np.linalg.cholesky(
        np.linalg.inv(0.8 * covariance / covariance.trace() + 0.9 * np.eye(8))
    )
    ends = [normalize(x @ root) if on_sphere else x @ root / whole**0.5 for x in (queries, rows)]
    nearness = np.sort(cdist(*ends, "sqeuclidean"))[:, :2].mean(axis=1)
    scores = fitted("support", table_of(rows, labels, known.groups)).score(queries)
    spacing = Spacing.fit(table_of(rows, labels, known.groups)).ratio(queries)
    expected = 1 - joint.max(1) + 2.5 * (1 - np.max(own, axis=0)) + nearness / 2 + 1.5 * spacing
    np.testing.assert_allclose(scores.novelty, expected)
    np.testing.assert_array_equal(scores.probabilities.argmax(axis=1), joint.argmax(axis=1))


def test_support_on_fewer_centres_than_rows_is_a_nystroem_regression(rng, monkeypatch):
    monkeypatch.setattr("openset.scorers.general.support.subsample", lambda *_: np.arange(0, 90, 6))
    known = blobs(rng)
    scorer = fitted("support", known)
    mapping = Nystroem(gamma=1 / float(scorer.joint_bandwidth), n_components=15)
    mapped = mapping.fit(known.embeddings[::6]).transform(known.embeddings)
    ridge = Ridge(0.05, fit_intercept=False).fit(mapped, np.eye(3)[known.labels])
    kernel = np.exp(-(cdist(known.embeddings, scorer.points.rows) ** 2) / scorer.joint_bandwidth)
    np.testing.assert_allclose(kernel @ scorer.joint, ridge.predict(mapped), atol=1e-5)


@pytest.mark.parametrize("classes", [1, 3])
def test_rarity_is_a_weighed_distance_and_a_ridge_regression(classes, rng):
    rows, queries = np.split(normalize(rng.poisson(np.linspace(0.1, 3, 20), (70, 20))), [60])
    labels = np.arange(60) % classes
    weights = np.log(62 / ((rows > 0).sum(axis=0) + 1)) ** 1.5
    expected = cdist(normalize(queries * weights), normalize(rows * weights)).min(axis=1)
    if classes > 1:
        ours, theirs = (normalize(each - rows.mean(axis=0)) for each in (rows, queries))
        ridge = Ridge(0.5, fit_intercept=False).fit(ours, np.eye(classes)[labels])
        expected += 1 - ridge.predict(theirs).max(axis=1)
    scorer = fitted("rarity", table_of(rows, labels, np.arange(60)))
    np.testing.assert_allclose(scorer.score(queries).novelty, expected)


def test_neighbours_are_exact_far_from_the_origin_and_across_blocks(rng, monkeypatch):
    monkeypatch.setattr("openset.scorers.numerics.neighbours._BLOCK_BYTES", 1600)
    rows = 1e8 + rng.normal(size=(50, 4))
    nearest = Points(rows, np.zeros(50, int)).nearest(rows, 2)
    np.testing.assert_array_equal(nearest.rows[:, 0], np.arange(50))
    np.testing.assert_allclose(nearest.distances, np.sort(cdist(rows, rows))[:, :2])


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-20, 0), (1e20, 0), (1, 1000)])
@pytest.mark.parametrize("k", [3, 20])
def test_the_search_finds_the_nearest_rows(k, precision, kind, scale, offset, rng):
    rows, queries = np.split(rng.normal(offset, scale, (560, 9)).astype(kind), [500])
    queries[:9] = rows[:9]
    distances, found = Neighbours(rows, precision).nearest(queries, k)
    every = cdist(queries, rows)
    np.testing.assert_array_equal(found, every.argsort(axis=1)[:, :k])
    np.testing.assert_allclose(distances, np.sort(every)[:, :k])


def test_many_classes_keep_their_points_beyond_the_centres(rng, monkeypatch):
    monkeypatch.setattr(support, "MOST_ROWS", 16)
    scorer, fresh = support.Support.fit(blobs(rng, 8, 50), None, rng), blobs(rng, 8, 20)
    assert np.bincount(scorer.points.labels).tolist() == [32] * 8
    assert np.bincount(scorer.points.labels[scorer.centres]).tolist() == [2] * 8
    novelty, probabilities, *_ = scorer.score(fresh.embeddings)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), fresh.labels)
    assert scorer.score(-fresh.embeddings).novelty.min() > novelty.max()

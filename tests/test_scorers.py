"""The contract that every scorer in the table keeps, and each one's formula."""

import numpy as np
import pytest
from samples import blobs
from scipy.spatial.distance import cdist, pdist
from sklearn.covariance import oas
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.errors import OpensetError
from openset.scoring.geometry import Points
from openset.scoring.head import Head, softmax
from openset.scoring.scorer import Known, from_arrays, to_arrays
from openset.scoring.spacing import Spacing
from openset.scoring.table import SCORERS

every_scorer = pytest.mark.parametrize("name", SCORERS)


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
    near = scorer.score(fresh.features)
    assert (near.shares.argmax(axis=1) == fresh.labels).mean() > 0.95
    np.testing.assert_allclose(near.shares.sum(axis=1), 1)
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
    np.testing.assert_allclose(scorer.score(queries[order]).shares, together.shares[order], 1e-8)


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
    assert scores.shares.shape == (3, classes)
    assert np.isfinite(scores.novelty).all()
    np.testing.assert_allclose(scores.shares.sum(axis=1), 1)


@every_scorer
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_the_features_do_not_change_the_ranking(name, scale, rng):
    known, queries = blobs(rng), blobs(rng).features + rng.normal(size=(90, 8))
    scaled = Known(known.features * scale, known.labels, known.groups)
    ranks = [
        scorer.score(rows).novelty.argsort().argsort()
        for scorer, rows in (
            (fitted(name, known), queries),
            (fitted(name, scaled), queries * scale),
        )
    ]
    assert np.corrcoef(ranks)[0, 1] > 0.99


def test_openmax_refuses_one_class(rng):
    with pytest.raises(OpensetError, match="two classes"):
        fitted("openmax", blobs(rng, 1))


def test_knn_is_the_mean_distance_to_the_nearest(rng):
    known, queries = blobs(rng), rng.normal(size=(10, 8))
    expected = np.sort(cdist(queries, known.features))[:, :3].mean(axis=1)
    np.testing.assert_allclose(fitted("knn", known, neighbours=3).score(queries).novelty, expected)


def test_centroid_is_the_distance_to_the_nearest_mean(rng):
    known, queries = blobs(rng), rng.normal(size=(10, 8))
    means = [known.features[known.labels == label].mean(axis=0) for label in range(3)]
    expected = cdist(queries, means).min(axis=1)
    np.testing.assert_allclose(fitted("centroid", known).score(queries).novelty, expected)


def test_templates_are_so_many_training_samples_of_each_class(rng):
    known = blobs(rng)
    scorer, queries = fitted("templates", known, templates=7), rng.normal(size=(10, 8))
    drawn = scorer.score(known.features).novelty == 0
    assert np.bincount(known.labels[drawn]).tolist() == [7, 7, 7]
    expected = cdist(queries, known.features[drawn]).min(axis=1)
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
    scorer = fitted("mahalanobis", Known(features, np.zeros(count, int), np.arange(count)))
    np.testing.assert_allclose(scorer.score(queries).novelty, expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_head_gives_scikit_learns_probabilities(classes, rng):
    known, queries = blobs(rng, classes), 3 * rng.normal(size=(10, 8))
    centre, scale = known.features.mean(axis=0), np.sqrt(known.features.var(axis=0).sum())
    other = LogisticRegression(C=20).fit((known.features - centre) / scale, known.labels)
    expected = other.predict_proba((queries - centre) / scale)
    np.testing.assert_allclose(softmax(Head.fit(known).logits(queries)), expected, atol=1e-6)


def test_spacing_is_neighbour_distance_over_the_neighbours_own(rng):
    known, queries = blobs(rng), rng.normal(size=(10, 8))
    own = np.sort(cdist(known.features, known.features))[:, 1:6].mean(axis=1)
    distances = cdist(queries, known.features)
    expected = np.sort(distances)[:, :5].mean(axis=1) / own[distances.argsort()[:, :5]].mean(axis=1)
    np.testing.assert_allclose(Spacing.fit(known).ratio(queries), expected)


@pytest.mark.parametrize("on_sphere", [False, True])
def test_support_matches_scikit_learns_kernel_ridge(on_sphere, rng):
    known, queries = blobs(rng, 3, 12), blobs(rng).features + rng.normal(size=(90, 8))
    rows, labels = known.features, known.labels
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
    scores = fitted("support", Known(rows, labels, known.groups)).score(queries)
    spacing = Spacing.fit(Known(rows, labels, known.groups)).ratio(queries)
    expected = 1 - joint.max(1) + 2.5 * (1 - np.max(own, axis=0)) + nearness / 2 + 1.5 * spacing
    np.testing.assert_allclose(scores.novelty, expected)
    np.testing.assert_array_equal(scores.shares.argmax(axis=1), joint.argmax(axis=1))


def test_support_on_fewer_centres_than_rows_is_a_nystroem_regression(rng, monkeypatch):
    monkeypatch.setattr("openset.scoring.support.some_rows", lambda *_: np.arange(0, 90, 6))
    known = blobs(rng)
    scorer = fitted("support", known)
    mapping = Nystroem(gamma=1 / float(scorer.joint_bandwidth), n_components=15)
    mapped = mapping.fit(known.features[::6]).transform(known.features)
    ridge = Ridge(0.05, fit_intercept=False).fit(mapped, np.eye(3)[known.labels])
    kernel = np.exp(-(cdist(known.features, scorer.points.rows) ** 2) / scorer.joint_bandwidth)
    np.testing.assert_allclose(kernel @ scorer.joint, ridge.predict(mapped), atol=1e-5)


def test_neighbours_are_exact_far_from_the_origin_and_across_blocks(rng, monkeypatch):
    monkeypatch.setattr("openset.scoring.geometry._BLOCK_CELLS", 200)
    rows = 1e8 + rng.normal(size=(50, 4))
    nearest = Points(rows, np.zeros(50, int)).nearest(rows, 2)
    np.testing.assert_array_equal(nearest.rows[:, 0], np.arange(50))
    np.testing.assert_allclose(nearest.distances, np.sort(cdist(rows, rows))[:, :2])

"""The threshold of a whole fit, by seeded simulation."""

import networkx as nx
import numpy as np
import pytest
from made_up import blobs, fitted_on, table_of
from sklearn.preprocessing import normalize

from openset import OpenSetClassifier
from openset.base.errors import OpensetError
from openset.samples.splits import held_out_folds
from openset.samples.table import Samples
from openset.scorers.numerics.clusters import choose_count, modularity
from openset.screening.copies import merge_copies


def fit(known, groups=None, **config):
    return fitted_on(Samples.of(known.embeddings, known.label_names, groups), **config)


def flagged(model, features):
    threshold = model.calibration.threshold(model.config.false_alarm)
    return (model.scorer.score(features).novelty > threshold).mean()


@pytest.mark.parametrize(
    ("classes", "each", "config", "expected"),
    [
        (1, 99, {}, 0.05),
        (3, 33, {}, 0.05),
        (3, 33, {"scorer": "support"}, 0.05),
        (3, 33, {"scorer": "knn", "false_alarm": 0.2}, 0.2),
        (3, 33, {"scorer": "templates", "settings": {"templates": 5}}, 0.05),
        (3, 33, {"scorer": "centroid", "clusters": 3}, 0.05),
        (1, 99, {"scorer": "knn", "settings": {"calibration": "held-out"}}, 0.05),
        (1, 5, {}, 1 / 6),
    ],
)
def test_fresh_known_samples_are_flagged_at_the_rate_asked(classes, each, config, expected):
    """Wide features, where a percentile of the training scores would flag nearly everything."""
    rng, rates = np.random.default_rng(0), []
    for seed in range(4000 // (classes * each)):
        model = fit(blobs(rng, classes, each, 60), seed=seed, **config)
        rates.append(flagged(model, blobs(rng, classes, 300, 60).embeddings))
    assert model.calibration.expected_rate(model.config.false_alarm) == expected
    assert 0.6 * expected < np.mean(rates) < 1.25 * expected


@pytest.mark.parametrize("each", [2, 3, 8, 20])
def test_with_few_samples_the_default_keeps_the_rate_and_still_rejects(each):
    rng = np.random.default_rng(0)
    config = {"settings": {"normalize": True}}
    models = [fit(blobs(rng, 1, each, 60), seed=seed, **config) for seed in range(60)]
    assert models[0].config.chosen_scorer == ("support" if each > 7 else "mahalanobis")
    fresh, other = np.split(normalize(blobs(rng, 2, 200, 60).embeddings), 2)
    assert np.mean([flagged(model, fresh) for model in models]) < 1.25 / (each + 1)
    assert np.mean([flagged(model, other) for model in models]) > 0.9


def test_bursts_keep_the_rate_when_they_are_declared_or_found():
    rng = np.random.default_rng(0)
    scenes, groups = blobs(rng, 1, 100, 20), np.repeat(np.arange(100), 4)
    frames = scenes.embeddings[groups] + rng.normal(0, 0.01, (400, 20))
    known, fresh = table_of(frames, np.zeros(400, int), groups), blobs(rng, 1, 500, 20).embeddings
    config = {"scorer": "knn", "settings": {"neighbours": 1}}
    assert flagged(fit(known, groups.tolist(), **config), fresh) < 0.12
    assert flagged(fit(known, **config), fresh) < 0.12
    config["settings"]["near_copies"] = False
    assert flagged(fit(known, **config), fresh) > 0.9


def test_neither_copies_nor_order_change_a_model():
    rng = np.random.default_rng(0)
    known = blobs(rng)
    plain, other = fit(known), fit(known[rng.permutation(np.tile(np.arange(90), 3))])
    np.testing.assert_array_equal(plain.calibration.scores, other.calibration.scores)


def test_copies_join_their_groups():
    features = np.array([[0.0], [-0.0], [1], [2], [2], [3]])
    kept = merge_copies(Samples.of(features, [0, 0, 0, 0, 1, 1], [*"abb", None, None, None]))
    members = {" ".join(sorted(kept[kept.groups == group].ids)) for group in kept.groups}
    assert (members, kept.left_out.copies) == ({"#0 #2", "#3 #4", "#5"}, ["#1"])


@pytest.mark.parametrize("seed", range(30))
def test_folds_keep_groups_whole_and_lose_no_class(seed):
    rng = np.random.default_rng(seed)
    labels = np.unique(rng.integers(0, 6, 25), return_inverse=True)[1]
    known = table_of(np.zeros((25, 1)), labels, rng.integers(0, 12, 25))
    folds = held_out_folds(known, 4, rng)
    assert np.sum(folds, axis=0).max() == 1
    for fold in folds:
        assert not set(known.groups[fold]) & set(known.groups[~fold])
        assert set(labels[~fold]) == set(labels)


def test_one_group_cannot_be_calibrated():
    with pytest.raises(OpensetError, match="no class has two independent samples"):
        fit(blobs(np.random.default_rng(0), 1, 10), ["burst"] * 10)


@pytest.mark.parametrize("classes", [1, 4])
def test_the_number_of_clusters_is_found(classes):
    model = fit(blobs(np.random.default_rng(0), classes, 40, 30), clusters="auto")
    assert [len(origin) for origin in model.origins] == [1] * classes


def test_wide_classes_with_no_clear_silhouette_are_counted():
    assert choose_count(blobs(rng := np.random.default_rng(0), 7, 40, 300).embeddings, rng) == 7


def test_many_kinds_with_a_few_samples_each_are_not_taken_for_one():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20, 300)).repeat(4, axis=0) + 1.3 * rng.normal(size=(80, 300))
    assert 14 <= choose_count(rows, rng) <= 25
    assert choose_count(rng.normal(size=(80, 300)), rng) == 1


def test_modularity_matches_networkx():
    rng = np.random.default_rng(0)
    neighbours, labels = rng.random((30, 30)).argsort()[:, :4], rng.integers(3, size=30)
    graph = nx.DiGraph((row, end) for row, ends in enumerate(neighbours) for end in ends)
    parts = [np.flatnonzero(labels == label) for label in range(3)]
    assert modularity(neighbours, labels) == pytest.approx(nx.community.modularity(graph, parts))


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
@pytest.mark.parametrize("seed", [15, 18])
def test_a_far_class_of_one_row_does_not_set_the_folds_apart_from_the_model(seed):
    rng = np.random.default_rng(seed)
    centres = 6 * rng.normal(size=(2, 4))
    labels = np.repeat([0, 1], 150)
    rows = centres[labels] + rng.normal(size=(300, 4))
    model = OpenSetClassifier().fit(np.vstack([rows, np.abs(rows).sum(axis=0)]), [*labels, 2])
    assert np.mean(model.predict(centres[labels] + rng.normal(size=(300, 4))) == -1) < 0.11

"""The distance of the summaries: its formula, its weight, and the rate that it keeps."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from made_up import summarised

from openset.base.settings import Settings
from openset.conformal.strategies import CrossFit, calibration_of
from openset.methods.frozen import WithSummaries
from openset.samples.outputs import SUMMARIES, Output
from openset.scorers.combined.summary_distance import ClassDistances, SummaryDistance, mean_cosine
from openset.scorers.general.support import Support


def fitted(samples):
    rng = np.random.default_rng(0)
    return SummaryDistance.around(Support.fit(samples, Settings(), rng), samples, rng)


@pytest.mark.parametrize("sizes", [[12], [40, 30], [5, 6, 7, 1]])
def test_the_distances_are_those_of_dense_matrices(sizes):
    rng = np.random.default_rng(0)
    samples, new = summarised(rng, sizes), summarised(rng, [3] * 5)
    known, rows = (
        np.hstack([each.embeddings[:, None], each.outputs[SUMMARIES].array]).astype(float)
        for each in (samples, new)
    )
    scale = np.sqrt(7 * known.var(axis=0, ddof=1).sum(axis=1, keepdims=True))
    known, rows = ((each / scale).reshape(len(each), -1) for each in (known, rows))
    means = np.array([known[samples.labels == label].mean(axis=0) for label in range(len(sizes))])
    scatter = (known - means[samples.labels]).T @ (known - means[samples.labels])
    identity = np.eye(len(scatter))
    precision = np.linalg.inv(identity + scatter / np.diag(scatter).mean())
    between = means[1:] - means[0]
    towards = precision @ between.T
    metric = precision + 20 * towards @ np.linalg.pinv(between @ towards) @ towards.T
    gaps = rows[:, None] - means
    expected = np.einsum("nkd,de,nke->nk", gaps, metric, gaps)
    found = ClassDistances.fit(samples, rng).squared(new.outputs)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_the_mean_cosine_is_that_of_all_pairs():
    rows = np.random.default_rng(0).normal(1, 1, (9, 5))
    cosines = [a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in combinations(rows, 2)]
    assert mean_cosine(rows) == pytest.approx(np.mean(cosines))
    assert mean_cosine(np.array([[1.0, 0], [-1, 0]])) == 0


def test_kinds_that_differ_only_in_their_summaries_are_named_and_rejected():
    rng = np.random.default_rng(0)
    scorer, new = fitted(summarised(rng, [30] * 3)), summarised(rng, [40] * 4)
    scores, by_embedding = scorer.score_outputs(new.outputs), scorer.inner.score(new.embeddings)
    known = new.labels < 3
    assert (scores.closest == new.labels)[known].mean() > 0.9
    assert (by_embedding.closest == new.labels)[known].mean() < 0.5
    assert np.mean(scores.novelty[~known] > np.quantile(scores.novelty[known], 0.9)) > 0.7


def test_summaries_count_for_nothing_where_the_embeddings_are_unrelated():
    rng = np.random.default_rng(0)
    samples = summarised(rng, [100])
    assert fitted(samples).weight > 3
    assert fitted(samples.with_embeddings(rng.normal(size=(100, 8)))).weight < 0.01


def test_summaries_that_never_vary_give_finite_scores():
    samples = summarised(np.random.default_rng(0), [5, 5])
    same = Output.of(np.ones_like(samples.outputs[SUMMARIES].array))
    samples = replace(samples, outputs={**samples.outputs, SUMMARIES: same})
    assert np.isfinite(fitted(samples).score_outputs(samples.outputs).novelty).all()


@pytest.mark.parametrize("sizes", [[9], [30], [15, 15], [4] * 8, [30, 10, 3]])
def test_the_rate_holds_under_cross_fitting(sizes):
    rng, rates = np.random.default_rng(0), []
    for seed in range(30):
        samples, new = summarised(rng, sizes, 32), summarised(rng, np.multiply(sizes, 5), 32)
        unknown = samples.known_and_unknown()[1]
        recipe = WithSummaries(kind=Support, settings=Settings(), unknown=unknown, mix=0)
        scored = CrossFit().fit(recipe, samples, seed)
        threshold = calibration_of(samples, scored, "cross-fit", per_class=False).threshold(0.2)
        rates.append(np.mean(scored.scorer.score_outputs(new.outputs).novelty > threshold))
    assert np.mean(rates) < 0.2 + 2 * np.std(rates) / np.sqrt(len(rates))
    assert np.mean(rates) > 0.08 or max(sizes) < 5  # a fold lacks much of so small a class

"""The formulas of the scorers that the papers compare with."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import blobs, table_of
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from scipy.stats import spearmanr, weibull_min
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.svm import OneClassSVM
from test_scorers import fitted

from openset.scorers.numerics.geometry import unit_length
from openset.scorers.numerics.logistic import Head


@pytest.fixture
def one():
    """One class, and queries around it."""
    rng = np.random.default_rng(0)
    return blobs(rng, 1, 40), blobs(rng, 1, 10).embeddings + rng.normal(size=(10, 8))


def test_ocsvm_is_scikit_learns(one):
    known, queries = one
    other = OneClassSVM(nu=0.3, gamma=1 / known.embeddings.var(axis=0).sum(), tol=1e-6)
    expected = np.log(other.fit(known.embeddings).offset_ / other.score_samples(queries))
    novelty = fitted("ocsvm", known, nu=0.3).score(queries).novelty
    np.testing.assert_allclose(novelty, expected, atol=1e-4)


def test_svdd_solves_the_primal_problem(one):
    known, queries = one
    rows, nu = known.embeddings, 0.2
    solved = minimize(  # over the centre, the squared radius and a slack for each row
        lambda v: v[8] + v[9:].mean() / nu,
        np.concatenate([rows.mean(axis=0), np.full(41, 30.0)]),
        method="SLSQP",
        bounds=[(None, None)] * 9 + [(0, None)] * 40,
        constraints={"type": "ineq", "fun": lambda v: v[8] + v[9:] - ((rows - v[:8]) ** 2).sum(1)},
        options={"ftol": 1e-10, "maxiter": 500},
    )
    expected = cdist(queries, [solved.x[:8]])[:, 0]
    np.testing.assert_allclose(fitted("svdd", known, nu=nu).score(queries).novelty, expected, 1e-4)


@pytest.mark.parametrize("count", [40, 400])
def test_iforest_is_scikit_learns(count, one):
    known, rng = blobs(np.random.default_rng(1), 1, count), np.random.default_rng(0)
    seed = rng.integers(2**31)
    other = IsolationForest(n_estimators=20, random_state=seed).fit(known.embeddings)
    novelty = fitted("iforest", known, trees=20).score(one[1]).novelty
    np.testing.assert_allclose(novelty, -other.score_samples(one[1]))


def test_gmm_is_scikit_learns(one):
    two = blobs(np.random.default_rng(1), 2, 30)
    floor = 0.1 * two.embeddings.var(axis=0).mean()
    other = GaussianMixture(2, covariance_type="diag", reg_covar=floor, random_state=0)
    scorer = fitted("gmm", table_of(two.embeddings, 0 * two.labels, two.groups), components=2)
    expected = -other.fit(two.embeddings).score_samples(one[1])
    np.testing.assert_allclose(scorer.score(one[1]).novelty, expected, 1e-6)


def test_autograd_cannot_lower_ocnns_objective(one):
    known, _ = one
    scale = np.sqrt((known.embeddings**2).sum(axis=1).mean())
    rows, scorer = torch.tensor(known.embeddings / scale), fitted("ocnn", known, units=4)

    def objective(hidden, output, level):
        hinge = (level - torch.sigmoid(rows @ hidden) @ output).relu().mean()
        return (output.square().sum() + hidden.square().sum()) / 2 + hinge / 0.1 - level

    solution = (scorer.hidden * scale, scorer.output, scorer.level)
    free = [torch.tensor(array, requires_grad=True) for array in solution]
    ours, optimiser = objective(*free).item(), torch.optim.Adam(free)
    for rate in np.geomspace(1e-2, 1e-5, 400):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        objective(*free).backward()
        optimiser.step()
    assert ours == pytest.approx(objective(*free).item(), abs=1e-3)
    assert (scorer.score(known.embeddings).novelty > 0).mean() == 0.1


@pytest.mark.parametrize("units", [4, 32, 256])
def test_ocnn_is_a_linear_score_that_ranks_as_svdd_does(units):
    rng = np.random.default_rng(0)
    known = blobs(rng, 1, 100)
    known = known.with_embeddings(unit_length(known.embeddings))
    queries = unit_length(blobs(rng, 3, 100).embeddings)
    network = fitted("ocnn", known, units=units)
    novelty = network.score(queries).novelty

    directions, strengths, _ = np.linalg.svd(network.hidden)
    assert strengths[1] < 0.01 * strengths[0]
    assert abs(spearmanr(novelty, queries @ directions[:, 0]).statistic) > 0.9999
    assert spearmanr(novelty, fitted("svdd", known).score(queries).novelty).statistic > 0.999


@pytest.mark.parametrize("length", [1, 10])
def test_ocnns_objective_draws_any_hidden_units_together(length):
    """The rank of one is not the doing of our optimiser, our start or our scaling of the rows."""
    rng = np.random.default_rng(0)
    rows = torch.tensor(length * unit_length(blobs(rng, 2, 50).embeddings), dtype=torch.float64)
    hidden = torch.tensor(rng.normal(0, 1 / length, (8, 8)), requires_grad=True)
    output = torch.tensor(rng.normal(size=8), requires_grad=True)
    optimiser = torch.optim.Adam([hidden, output])
    for rate in np.geomspace(0.3, 1e-4, 600):
        outputs = torch.sigmoid(rows @ hidden) @ output
        # With r at the 0.1-quantile, the hinge less r is minus the mean of the lowest tenth.
        lowest_tenth = outputs.topk(len(rows) // 10, largest=False).values
        objective = (output.square().sum() + hidden.square().sum()) / 2 - lowest_tenth.mean()
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        objective.backward()
        optimiser.step()
    strengths = torch.linalg.svdvals(hidden.detach())
    assert strengths[1] < 0.01 * strengths[0]


def test_knfst_projects_on_the_direction_with_no_scatter(one):
    known, queries = one
    bandwidth = known.embeddings.var(axis=0).sum()
    gram, across = (
        np.exp(-cdist(rows, known.embeddings, "sqeuclidean") / bandwidth)
        for rows in (known.embeddings, queries)
    )
    (direction,) = null_space(gram - gram.mean(axis=0), rcond=1e-10).T
    expected = np.abs(1 - across @ direction / (gram @ direction).mean())
    np.testing.assert_allclose(fitted("knfst", known).score(queries).novelty, expected, atol=1e-4)


def test_residual_is_the_mean_square(one):
    novelty = fitted("residual", one[0]).score(np.array([[3.0, 0, 0, 0, 0, 0, 0, -5]])).novelty
    assert novelty.tolist() == [34 / 8]


def test_openmax_by_its_definition():
    rng = np.random.default_rng(0)
    head = Head(np.eye(8, 4) + rng.normal(0, 0.25, (8, 4)), rng.normal(size=4))
    known, queries = (
        replace(blobs(rng, 4, 60), head=(head.weights, head.biases)),
        blobs(rng, 4, 3).embeddings * 1.2,
    )
    logits, means, weibulls = head.logits(known.embeddings), [], []
    for label in range(4):
        own = logits[(known.labels == label) & (logits.argmax(axis=1) == label)]
        means.append(own.mean(axis=0))
        tail = np.sort(cdist(own, means[-1:])[:, 0])[-20:]
        weibulls.append(weibull_min(*weibull_min.fit(tail, floc=0)))
    expected = []
    for row in head.logits(queries):
        revised = row.copy()
        for rank, label in enumerate(np.argsort(-row)[:3], 1):
            revised[label] *= (
                1 - weibulls[label].cdf(np.linalg.norm(row - means[label])) * (4 - rank) / 3
            )
        expected.append(softmax([*revised, (row - revised).sum()])[-1])
    np.testing.assert_allclose(
        expit(fitted("openmax", known).score(queries).novelty), expected, 1e-3
    )


def test_prototype_takes_its_probabilities_from_the_head_or_else_the_distances():
    rng = np.random.default_rng(0)
    known, queries = blobs(rng), rng.normal(0, 0.2, (10, 8))
    squared = cdist(queries, known.centroids(), "sqeuclidean")
    head = Head(rng.normal(size=(8, 3)), np.zeros(3))
    for given, logits in ((None, -squared), ((head.weights, head.biases), queries @ head.weights)):
        scores = fitted("prototype", replace(known, head=given)).score(queries)
        np.testing.assert_allclose(scores.novelty, squared.min(axis=1))
        np.testing.assert_allclose(scores.probabilities, softmax(logits, axis=1))

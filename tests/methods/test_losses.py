"""Each loss against a slow calculation from its definition."""

import numpy as np
import pytest
import torch

from openset import compactness_loss, descriptiveness_loss
from openset.methods.fd.losses import barlow_loss, triplet_loss


@pytest.mark.parametrize(("n", "k"), [(2, 1), (5, 3), (32, 10)])
def test_compactness_and_its_gradient(n, k):
    x = np.random.default_rng(n).normal(3, 2, (n, k))
    others = np.array([np.delete(x, row, 0).mean(axis=0) for row in range(n)])
    outputs = torch.tensor(x, requires_grad=True)
    (loss := compactness_loss(outputs)).backward()
    assert loss.item() == pytest.approx(((x - others) ** 2).mean())
    np.testing.assert_allclose(outputs.grad, 2 * (x - others) / ((n - 1) * k))


@pytest.mark.parametrize("shape", [(1, 4), (4,), (4, 2, 2)])
def test_compactness_refuses_what_is_not_a_batch(shape):
    with pytest.raises(ValueError, match="n > 1"):
        compactness_loss(torch.zeros(shape))


def test_descriptiveness_takes_classes_or_probabilities():
    rng = np.random.default_rng(0)
    logits, soft, hard = rng.normal(size=(6, 4)), rng.dirichlet([1] * 4, 6), rng.integers(4, size=6)
    surprise = np.log(np.exp(logits).sum(axis=1, keepdims=True)) - logits
    for targets, weights in ((soft, soft), (hard, np.eye(4)[hard])):
        loss = descriptiveness_loss(torch.tensor(logits), torch.tensor(targets))
        assert loss.item() == pytest.approx((weights * surprise).sum(axis=1).mean())


@pytest.mark.parametrize("seed", range(5))
def test_triplets_are_semi_hard(seed):
    rng = np.random.default_rng(seed)
    x, labels, terms = rng.normal(size=(14, 3)), rng.integers(3, size=14), []
    for anchor, label in enumerate(labels):
        distances = np.linalg.norm(x - x[anchor], axis=1)
        negatives = distances[labels != label]
        for positive in set(np.flatnonzero(labels == label)) - {anchor}:
            farther = negatives[negatives > distances[positive]]
            chosen = farther.min() if len(farther) else negatives.max()
            terms.append(max(0, distances[positive] - chosen + 0.3))
    loss = triplet_loss(torch.tensor(x), torch.tensor(labels), 0.3)
    assert loss.item() == pytest.approx(np.mean(terms))


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_a_batch_with_no_triplet_teaches_nothing(labels):
    features = torch.ones(3, 2, requires_grad=True)
    (loss := triplet_loss(features, torch.tensor(labels), 2)).backward()
    assert (loss.item(), features.grad.abs().sum().item()) == (0, 0)


def test_barlow_twins():
    first, second = np.random.default_rng(0).normal(5, 3, (2, 20, 4))
    correlation = np.corrcoef(first.T, second.T)[:4, 4:]
    expected = (np.where(np.eye(4), 1, 0.0051) * (correlation - np.eye(4)) ** 2).sum()
    loss = barlow_loss(torch.tensor(first), torch.tensor(second))
    assert loss.item() == pytest.approx(expected, rel=1e-4)

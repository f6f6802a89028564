"""The losses that Feature Decoupling is fine-tuned with and compared with."""

import torch
from torch import Tensor

_OFF_DIAGONAL_WEIGHT = 0.0051


def triplet_loss(features: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Compute the mean of max(0, d(a, p) - d(a, n) + margin) over the pairs (a, p) of one class.

    The negative n is semi-hard: the nearest that is farther than p, or else the farthest. The
    loss is zero for a batch with no triplet.
    """
    lengths = features.square().sum(dim=1)
    distances = (lengths[:, None] + lengths - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same = labels[:, None] == labels
    others = (~same).sum(dim=1, keepdim=True)
    negatives = distances.masked_fill(same, torch.finfo(distances.dtype).max).sort(dim=1).values
    farther = torch.searchsorted(negatives.detach(), distances.detach(), right=True)
    chosen = negatives.gather(1, farther.minimum(others - 1).clamp(min=0))
    pairs = same & (others > 0) & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return ((distances - chosen + margin).relu() * pairs).sum() / pairs.sum().clamp(min=1)


def barlow_loss(first: Tensor, second: Tensor) -> Tensor:
    """Measure how far the cross-correlation of two views' (n, k) outputs is from the identity.

    Zbontar, Jing, Misra, LeCun and Deny, "Barlow Twins".
    """
    first, second = (
        (each - each.mean(dim=0)) / (each.var(dim=0, correction=0) + 1e-5).sqrt()
        for each in (first, second)
    )
    correlation = first.T @ second / len(first)
    own = correlation.diagonal()
    between = correlation.square().sum() - own.square().sum()
    return (own - 1).square().sum() + _OFF_DIAGONAL_WEIGHT * between

"""The triplet loss that FD is fine-tuned with, and the loss of its rival Barlow Twins."""

import torch
from torch import Tensor

# Barlow Twins' lambda: how much the correlations between different features count.
_OFF_DIAGONAL_WEIGHT = 0.0051


def triplet_loss(features: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Measure how far a batch is from having each class nearer to itself than to the others.

    The loss is the mean of max(0, d(a, p) - d(a, n) + margin) over all pairs of an anchor a and a
    positive p of the same class, where d is the Euclidean distance. The negative n is semi-hard: of
    the samples of other classes, it is the nearest that is farther than p, or else the farthest.

    Parameters
    ----------
    features : Tensor of shape (n_samples, n_features)
        The network's outputs for the batch.
    labels : Tensor of shape (n_samples,)
        The samples' class numbers.
    margin : float
        How much farther the negative must be than the positive, for a pair to cost nothing.

    Returns
    -------
    Tensor of shape ()
        The loss. It is 0 for a batch that holds no triplet.

    Examples
    --------
    >>> features = torch.tensor([[0.0], [1.0], [3.0], [4.0]])
    >>> triplet_loss(features, torch.tensor([0, 0, 1, 1]), margin=2)
    tensor(0.5000)
    """
    squares = features.square().sum(dim=1)
    distances = (squares[:, None] + squares - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same_class = labels[:, None] == labels
    negative_counts = (~same_class).sum(dim=1, keepdim=True)
    # Each anchor's distances to its negatives, from the nearest. Its own class sorts to the end.
    largest = torch.finfo(distances.dtype).max
    negatives = distances.masked_fill(same_class, largest).sort(dim=1).values
    first_farther = torch.searchsorted(negatives.detach(), distances.detach(), right=True)
    semi_hard = negatives.gather(1, first_farther.minimum(negative_counts - 1).clamp(min=0))
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    pairs = same_class & (negative_counts > 0) & ~itself
    return ((distances - semi_hard + margin).relu() * pairs).sum() / pairs.sum().clamp(min=1)


def barlow_loss(first: Tensor, second: Tensor) -> Tensor:
    """Measure how far the cross-correlation of two views' outputs is from the identity matrix.

    Zbontar, Jing, Misra, LeCun and Deny, "Barlow Twins". The loss is low if each feature is the
    same in both views, and different features are uncorrelated.

    Parameters
    ----------
    first : Tensor of shape (n_samples, n_features)
        The network's outputs for one view of each sample.
    second : Tensor of shape (n_samples, n_features)
        Its outputs for another view of the same samples, in the same order.

    Returns
    -------
    Tensor of shape ()
        The loss, summed over the entries of the matrix.
    """
    first = _standardise(first)
    second = _standardise(second)
    correlation = first.T @ second / len(first)
    diagonal = correlation.diagonal()
    off_diagonal = correlation.square().sum() - diagonal.square().sum()
    return (diagonal - 1).square().sum() + _OFF_DIAGONAL_WEIGHT * off_diagonal


def _standardise(outputs: Tensor) -> Tensor:
    return (outputs - outputs.mean(dim=0)) / (outputs.var(dim=0, correction=0) + 1e-5).sqrt()

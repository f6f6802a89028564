"""DOC's two losses, for any PyTorch loop. Each gives a scalar."""

from torch import Tensor
from torch.nn.functional import cross_entropy


def compactness_loss(outputs: Tensor) -> Tensor:
    """Compute the mean squared difference of each row of an (n, k) batch from the others' mean.

    Perera and Patel, "Learning Deep Features for One-Class Classification". The batch is of one
    class. Minimised alone, it collapses the features: add ``descriptiveness_loss``.
    """
    if outputs.ndim != 2 or len(outputs) < 2:
        raise ValueError(f"compactness takes (n, k) outputs with n > 1, not {tuple(outputs.shape)}")
    n = len(outputs)
    return outputs.var(dim=0, correction=0).mean() * (n / (n - 1)) ** 2


def descriptiveness_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Compute the cross-entropy of (n, k) logits of a reference batch.

    ``targets`` holds (n,) class numbers or (n, k) probabilities.
    """
    return cross_entropy(logits, targets)

"""The two losses of Deep One-Class classification (DOC), for use in any PyTorch training loop.

DOC minimises ``descriptiveness_loss + lambda * compactness_loss``. The first is measured on a
batch of many unrelated classes, and the second on a batch of the one known class.
"""

from torch import Tensor
from torch.nn.functional import cross_entropy


def compactness_loss(outputs: Tensor) -> Tensor:
    """Measure how widely the outputs for a batch of one class are spread.

    Each row is compared with the mean of the other rows, and the loss is the mean of the squared
    differences, over all rows and features. That equals the features' mean variance times
    ``(n_samples / (n_samples - 1)) ** 2``.

    Minimised alone, this loss makes a network give the same output for every input. Add
    ``descriptiveness_loss`` on a reference batch to prevent that.

    Parameters
    ----------
    outputs : Tensor of shape (n_samples, n_features)
        A network's features or logits for two or more samples of the same class.

    Returns
    -------
    Tensor of shape ()
        The loss, which is 0 if all the rows are equal. Gradients flow through it to ``outputs``.

    Raises
    ------
    ValueError
        If ``outputs`` is not 2-D, or has fewer than two rows.

    See Also
    --------
    descriptiveness_loss : The other term of DOC's objective.

    References
    ----------
    Perera and Patel, "Learning Deep Features for One-Class Classification", 2019.

    Examples
    --------
    >>> import torch
    >>> from openset import compactness_loss
    >>> compactness_loss(torch.tensor([[0.0, 1.0], [2.0, 1.0]]))
    tensor(2.)
    >>> compactness_loss(torch.ones(4, 3))
    tensor(0.)
    """
    if outputs.ndim != 2 or len(outputs) < 2:
        raise ValueError(f"compactness takes (n, k) outputs with n > 1, not {tuple(outputs.shape)}")
    n = len(outputs)
    return outputs.var(dim=0, correction=0).mean() * (n / (n - 1)) ** 2


def descriptiveness_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Measure how badly a network tells the classes of a reference batch apart.

    This is the cross-entropy on a batch of many things that are unrelated to the known class. It
    keeps the features informative while ``compactness_loss`` draws the known class together.

    Parameters
    ----------
    logits : Tensor of shape (n_samples, n_classes)
        The network's outputs for the reference batch, before any softmax.
    targets : Tensor of shape (n_samples,) or (n_samples, n_classes)
        Each sample's class number, or a probability for each class.

    Returns
    -------
    Tensor of shape ()
        The mean cross-entropy over the batch. Gradients flow through it to ``logits``.

    See Also
    --------
    compactness_loss : The other term of DOC's objective.

    References
    ----------
    Perera and Patel, "Learning Deep Features for One-Class Classification", 2019.

    Examples
    --------
    A network that cannot tell two classes apart has a loss of log 2:

    >>> import torch
    >>> from openset import compactness_loss, descriptiveness_loss
    >>> descriptiveness_loss(torch.zeros(2, 2), torch.tensor([0, 1]))
    tensor(0.6931)

    The gradients for one step of DOC, with the paper's lambda of 0.1:

    >>> network = torch.nn.Linear(8, 3)
    >>> known = torch.randn(4, 8)
    >>> reference = torch.randn(4, 8)
    >>> loss = descriptiveness_loss(network(reference), torch.tensor([0, 1, 2, 0]))
    >>> loss = loss + 0.1 * compactness_loss(network(known))
    >>> loss.backward()
    """
    return cross_entropy(logits, targets)

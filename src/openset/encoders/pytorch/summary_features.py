"""The summaries of a transformer's patches, in PyTorch.

``networks/summaries.py`` explains them, and ``networks/transformer.py`` writes the same arithmetic
in ONNX.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from openset.encoders.networks.summaries import patch_weights, summarised_blocks


def summary_features(backbone: Any, tuned: nn.ModuleDict, pixels: Tensor) -> Tensor:
    """Compute each picture's class token, its summaries and any tuned features.

    Parameters
    ----------
    backbone : torch.nn.Module
        A plain timm vision transformer with a class token.
    tuned : torch.nn.ModuleDict
        Trained copies of the last blocks, under the numbers of those blocks. It may be empty.
    pixels : Tensor of shape (n_samples, 3, size, size)
        Normalised pictures.

    Returns
    -------
    Tensor of shape (n_samples, n_vectors * width)
        The class token, six summaries, and three tuned vectors if there are tuned blocks, side by
        side.
    """
    depth = len(backbone.blocks)
    weights = torch.from_numpy(patch_weights(backbone.patch_embed.grid_size[0])).to(pixels.device)
    tokens_after = [first_tokens(backbone, pixels)]
    for block in backbone.blocks:
        tokens_after.append(block(tokens_after[-1]))
    parts = [backbone.norm(tokens_after[-1][:, :1])]
    for first, second in summarised_blocks(depth):
        first_statistics = _statistics(backbone.norm(tokens_after[first]), weights)
        parts.append(first_statistics + _statistics(backbone.norm(tokens_after[second]), weights))
    if tuned:
        tokens = tokens_after[depth - len(tuned)]
        parts.append(tuned_features(tuned.values(), backbone.norm, tokens, weights))
    return torch.cat(parts, dim=1).flatten(1)


def first_tokens(backbone: Any, pixels: Tensor) -> Tensor:
    """Compute the tokens that a plain transformer's first block takes.

    Parameters
    ----------
    backbone : torch.nn.Module
        A plain timm vision transformer with a class token.
    pixels : Tensor of shape (n_samples, 3, size, size)
        Normalised pictures.

    Returns
    -------
    Tensor of shape (n_samples, 1 + n_patches, width)
        The class token and then the patches, with their position embeddings added.
    """
    class_token = backbone.cls_token.expand(len(pixels), -1, -1)
    positions: Tensor = backbone.pos_embed
    patches = backbone.patch_embed(pixels).flatten(1, -2)  # some networks give them as a grid
    return torch.cat([class_token, patches], dim=1) + positions


def tuned_features(
    blocks: Iterable[nn.Module], norm: nn.Module, tokens: Tensor, weights: Tensor
) -> Tensor:
    """Run the tuned blocks, and pool their tokens into three vectors.

    Parameters
    ----------
    blocks : iterable of torch.nn.Module
        The tuned blocks, in order.
    norm : torch.nn.Module
        The backbone's final layer normalisation.
    tokens : Tensor of shape (n_samples, 1 + n_patches, width)
        What the first tuned block takes.
    weights : Tensor of shape (2, n_patches) or (n_samples, 2, n_patches)
        Two ways to weigh the patches, such as ``patch_weights`` gives.

    Returns
    -------
    Tensor of shape (n_samples, 3, width)
        The class token and the two weighted means of the patches, each at unit length, in float32.
    """
    for block in blocks:
        tokens = block(tokens)
    with torch.autocast(tokens.device.type, enabled=False):
        tokens = norm(tokens.float())
        return normalize(torch.cat([tokens[:, :1], weights @ tokens[:, 1:]], dim=1), dim=2)


def _statistics(tokens: Tensor, weights: Tensor) -> Tensor:
    """Give the patches' two means and standard deviation at unit length: (n_samples, 3, width)."""
    # Pictures differ little in their early summaries, so half precision would blur them.
    with torch.autocast(tokens.device.type, enabled=False):
        patches = tokens[:, 1:].float()
        means = weights @ patches
        deviation = (weights[1:] @ (patches - means[:, 1:]).square()).sqrt()
        return normalize(torch.cat([means, deviation], dim=1), dim=2)

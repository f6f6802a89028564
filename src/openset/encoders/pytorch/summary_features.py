"""The summaries of a transformer's patches in PyTorch, as ``transformer`` writes them in ONNX."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from openset.encoders.networks.summaries import patch_weights, summarised_blocks


def summary_features(backbone: Any, tuned: nn.ModuleDict, pixels: Tensor) -> Tensor:
    """Give each picture's class token, summaries and any tuned features, side by side.

    ``tuned`` holds trained copies of the last blocks, under the numbers of those blocks.
    """
    depth = len(backbone.blocks)
    weights = torch.from_numpy(patch_weights(backbone.patch_embed.grid_size[0])).to(pixels.device)
    after = [first_tokens(backbone, pixels)]
    for block in backbone.blocks:
        after.append(block(after[-1]))
    parts = [backbone.norm(after[-1][:, :1])]
    for first, second in summarised_blocks(depth):
        of_first = _statistics(backbone.norm(after[first]), weights)
        parts.append(of_first + _statistics(backbone.norm(after[second]), weights))
    if tuned:
        tokens = after[depth - len(tuned)]
        parts.append(tuned_features(tuned.values(), backbone.norm, tokens, weights))
    return torch.cat(parts, dim=1).flatten(1)


def first_tokens(backbone: Any, pixels: Tensor) -> Tensor:
    """Give what a plain transformer's first block takes: the class token, and then the patches."""
    class_token = backbone.cls_token.expand(len(pixels), -1, -1)
    positions: Tensor = backbone.pos_embed
    patches = backbone.patch_embed(pixels).flatten(1, -2)  # some networks give them as a grid
    return torch.cat([class_token, patches], dim=1) + positions


def tuned_features(
    blocks: Iterable[nn.Module], norm: nn.Module, tokens: Tensor, weights: Tensor
) -> Tensor:
    """Run the tuned blocks, and give the class token and two means of the patches at unit length.

    ``tokens`` is (n, 1 + patches, width), and ``weights`` is (2, patches) or (n, 2, patches). The
    result is (n, 3, width).
    """
    for block in blocks:
        tokens = block(tokens)
    with torch.autocast(tokens.device.type, enabled=False):
        tokens = norm(tokens.float())
        return normalize(torch.cat([tokens[:, :1], weights @ tokens[:, 1:]], dim=1), dim=2)


def _statistics(tokens: Tensor, weights: Tensor) -> Tensor:
    # Pictures differ little in their early summaries, so half precision would blur them.
    with torch.autocast(tokens.device.type, enabled=False):
        patches = tokens[:, 1:].float()
        means = weights @ patches
        deviation = (weights[1:] @ (patches - means[:, 1:]).square()).sqrt()
        return normalize(torch.cat([means, deviation], dim=1), dim=2)

"""A backbone's middle layers as one feature for each place in the picture."""

from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, normalize

from openset.base.errors import OpensetError
from openset.encoders.networks.specs import MOST_PATCH_WIDTH, middle_layers


def checked_layers(backbone: Any, layers: tuple[int, ...]) -> tuple[int, ...]:
    """Check the layers given, or else choose the middle blocks or the stages at 1/8 and 1/16."""
    stages = getattr(backbone, "feature_info", None)
    if not stages or not hasattr(backbone, "forward_intermediates"):
        raise OpensetError("this backbone does not show its middle layers; choose another")
    steps = [stage["reduction"] for stage in stages]
    if layers or len(set(steps)) == 1:
        return middle_layers(len(steps), layers)
    usual = {step: number for number, step in enumerate(steps, 1) if step in (8, 16)}
    return tuple(sorted(usual.values() or [len(steps)]))


def local_features(backbone: Any, pixels: Tensor, layers: tuple[int, ...], whole: bool) -> Tensor:
    """Give (n, rows, columns, width) features on the first layer's grid, below any ``whole``."""
    transformer = isinstance(backbone, VisionTransformer)
    maps = backbone.forward_intermediates(
        pixels,
        indices=[layer - 1 for layer in layers],
        norm=transformer,
        stop_early=not whole,
        intermediates_only=not whole,
    )
    last, maps = maps if whole else (None, maps)
    if not transformer:  # a transformer's tokens already know their surroundings
        maps = [avg_pool2d(each, 3, 1, 1, count_include_pad=False) for each in maps]
    width = min(MOST_PATCH_WIDTH, *(each.shape[1] for each in maps))
    folded = (normalize(_folded(each, width)) for each in maps)
    spread = [interpolate(each, maps[0].shape[2:], mode="bilinear") for each in folded]
    grid = torch.stack(spread).mean(dim=0)
    if whole:
        pooled = normalize(_folded(backbone.forward_head(last, pre_logits=True).flatten(1), width))
        grid = torch.cat([pooled[..., None, None].expand(-1, -1, 1, grid.shape[3]), grid], dim=2)
    return grid.permute(0, 2, 3, 1)


def _folded(maps: Tensor, width: int) -> Tensor:
    """Add up runs of ``width`` channels, with alternating signs."""
    runs = maps[:, : maps.shape[1] // width * width].split(width, dim=1)
    return torch.stack([-run if number % 2 else run for number, run in enumerate(runs)]).sum(dim=0)

"""Taking one feature vector for each patch of a picture from a backbone's middle layers."""

from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, normalize

from openset.base.errors import OpensetError
from openset.encoders.networks.specs import MOST_PATCH_WIDTH, middle_layers


def choose_layers(backbone: Any, layers: tuple[int, ...]) -> tuple[int, ...]:
    """Choose the layers of a timm network that the features of patches are taken from.

    Parameters
    ----------
    backbone : torch.nn.Module
        The timm network.
    layers : tuple of int
        The layers that the user has asked for, counted from 1. If it is empty, a transformer's
        middle blocks are chosen. Other networks get their stages at 1/8 and 1/16 of the picture's
        size, or their last stage if they have neither.

    Returns
    -------
    tuple of int
        The layers in rising order, counted from 1.

    Raises
    ------
    OpensetError
        If the network gives no access to its inner layers, or lacks a layer that was asked for.
    """
    stages = getattr(backbone, "feature_info", None)
    if not stages or not hasattr(backbone, "forward_intermediates"):
        raise OpensetError(
            "this backbone cannot describe the parts of a picture one by one, as the patch "
            "method needs; choose another --backbone"
        )
    strides = [stage["reduction"] for stage in stages]
    # All of a plain transformer's blocks have the same stride.
    if layers or len(set(strides)) == 1:
        return middle_layers(len(strides), layers)
    stage_by_stride = {
        stride: number for number, stride in enumerate(strides, 1) if stride in (8, 16)
    }
    return tuple(sorted(stage_by_stride.values() or [len(strides)]))


def local_features(backbone: Any, pixels: Tensor, layers: tuple[int, ...], whole: bool) -> Tensor:
    """Compute a grid of patch features for each picture.

    Each layer's features are folded to a common width, brought to unit length, and resized to the
    first layer's grid. Then the layers are averaged.

    Parameters
    ----------
    backbone : torch.nn.Module
        A timm network that has ``forward_intermediates``.
    pixels : Tensor of shape (n_samples, 3, size, size)
        Normalised pictures.
    layers : tuple of int
        The layers to take, counted from 1.
    whole : bool
        Whether to put a further row on top, in which each cell holds the picture's pooled features.

    Returns
    -------
    Tensor of shape (n_samples, n_rows, n_columns, width)
        The features. The width is at most ``MOST_PATCH_WIDTH``.
    """
    is_transformer = isinstance(backbone, VisionTransformer)
    maps = backbone.forward_intermediates(
        pixels,
        indices=[layer - 1 for layer in layers],
        norm=is_transformer,
        stop_early=not whole,
        intermediates_only=not whole,
    )
    final_features = None
    if whole:  # timm then gives the last layer's output too
        final_features, maps = maps
    if not is_transformer:  # a transformer's tokens already know their surroundings
        maps = [avg_pool2d(layer_map, 3, 1, 1, count_include_pad=False) for layer_map in maps]
    width = min(MOST_PATCH_WIDTH, *(layer_map.shape[1] for layer_map in maps))
    folded = (normalize(_fold(layer_map, width)) for layer_map in maps)
    resized = [interpolate(layer_map, maps[0].shape[2:], mode="bilinear") for layer_map in folded]
    grid = torch.stack(resized).mean(dim=0)
    if whole:
        pooled = normalize(
            _fold(backbone.forward_head(final_features, pre_logits=True).flatten(1), width)
        )
        pooled_row = pooled[..., None, None].expand(-1, -1, 1, grid.shape[3])
        grid = torch.cat([pooled_row, grid], dim=2)
    return grid.permute(0, 2, 3, 1)


def _fold(maps: Tensor, width: int) -> Tensor:
    """Narrow the channels to ``width`` by adding up runs of that many, with alternating signs.

    Channels that are left over after the last whole run are dropped.
    """
    runs = maps[:, : maps.shape[1] // width * width].split(width, dim=1)
    return torch.stack([-run if number % 2 else run for number, run in enumerate(runs)]).sum(dim=0)

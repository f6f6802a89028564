"""Building a timm network at a given size, with every one of its weights loaded."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from openset.base.errors import OpensetError
from openset.encoders.specs import BackboneSpec, Sizes
from openset.encoders.weights import Weights

_TORCHVISION_FC8 = "classifier.6"
_DINOV2_SIZE = 224  # timm's 518 costs seven times the arithmetic


def build(name: str, weights: Weights, size: int | Sizes | None) -> tuple[nn.Module, BackboneSpec]:
    architecture = weights.architecture.split(".")[0]
    config = timm.get_pretrained_cfg(weights.architecture) or timm.models.PretrainedCfg()
    dinov2 = architecture.endswith("dinov2")
    if isinstance(size, Sizes):
        size = size.dinov2 if dinov2 else size.other
    size = size or (_DINOV2_SIZE if dinov2 else config.input_size[-1])
    tensors = dict(weights.tensors)
    if dinov2 and "reg" not in architecture and "pos_embed" in tensors:
        tensors["pos_embed"] = _dinov2_positions(tensors["pos_embed"], max(1, size // 14))

    # With the file's own number of classes, timm insists that every tensor matches.
    heads = [config.classifier] if isinstance(config.classifier, str) else config.classifier or []
    classes = max(len(tensors.get(f"{head}.weight", ())) for head in (*heads, _TORCHVISION_FC8))
    arguments: dict[Any, Any] = {"num_classes": classes}
    if config.fixed_input_size:
        arguments["img_size"] = size
    overlay = {"state_dict": tensors, "num_classes": classes, "label_offset": 0}
    try:
        with torch.random.fork_rng(devices=[]):
            backbone = timm.create_model(
                weights.architecture, pretrained=True, pretrained_cfg_overlay=overlay, **arguments
            )
    except Exception as error:  # each architecture reports a mismatch in its own way
        raise OpensetError(
            f"the weights of {name} do not fit {architecture} at {size} px; "
            "check --size and --set architecture"
        ) from error

    # A transformer would silently drop the pixels past its last whole patch.
    patch = getattr(getattr(backbone, "patch_embed", None), "patch_size", 1)
    step = patch if isinstance(patch, int) else patch[0]
    if size % step:
        raise OpensetError(
            f"{name} works on patches of {step} px, and {size} is not a multiple; "
            f"use --size {max(1, round(size / step)) * step}"
        )
    spec = BackboneSpec(
        name=name,
        architecture=architecture,
        arguments=arguments,
        mean=config.mean,
        std=config.std,
        size=size,
    )
    return backbone, spec


def _dinov2_positions(positions: Tensor, side: int) -> Tensor:
    """Resample the positions without antialiasing, as DINOv2's training did and timm does not."""
    stored = round((positions.shape[1] - 1) ** 0.5)
    grid = positions[:, 1:].float().unflatten(1, (stored, stored)).permute(0, 3, 1, 2)
    grid = interpolate(grid, size=(side, side), mode="bicubic")
    return torch.cat([positions[:, :1].float(), grid.flatten(2).transpose(1, 2)], dim=1)

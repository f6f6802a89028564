"""Building a timm network at a given size, with every one of its weights loaded."""

from typing import Any

import timm
import torch
from torch import nn

from openset.base.errors import OpensetError
from openset.encoders.backbones.native import DINOV2_SIZE, check_whole_patches, dinov2_positions
from openset.encoders.backbones.weights import Weights
from openset.encoders.networks.specs import BackboneSpec, Sizes

_TORCHVISION_FC8 = "classifier.6"


def build(name: str, weights: Weights, size: int | Sizes | None) -> tuple[nn.Module, BackboneSpec]:
    architecture = weights.architecture.split(".")[0]
    config = timm.get_pretrained_cfg(weights.architecture) or timm.models.PretrainedCfg()
    dinov2 = architecture.endswith("dinov2")
    if isinstance(size, Sizes):
        size = size.dinov2 if dinov2 else size.other
    size = size or (DINOV2_SIZE if dinov2 else config.input_size[-1])
    tensors = dict(weights.tensors)
    if dinov2 and "reg" not in architecture and "pos_embed" in tensors:
        positions = dinov2_positions(tensors["pos_embed"].float().numpy(), max(1, size // 14))
        tensors["pos_embed"] = torch.from_numpy(positions)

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

    patch = getattr(getattr(backbone, "patch_embed", None), "patch_size", 1)
    check_whole_patches(name, size, patch if isinstance(patch, int) else patch[0])
    spec = BackboneSpec(
        name=name,
        architecture=architecture,
        arguments=arguments,
        mean=config.mean,
        std=config.std,
        size=size,
        licence=weights.licence,
    )
    return backbone, spec

"""Building a timm network at a given size, with every one of its weights loaded."""

from typing import Any

import timm
import torch
from torch import nn

from openset.base.errors import OpensetError
from openset.encoders.backbones.native import (
    DINOV2_PATCH,
    DINOV2_SIZE,
    check_whole_patches,
    dinov2_positions,
)
from openset.encoders.backbones.weights import Weights
from openset.encoders.networks.specs import BackboneSpec, Sizes

# What torchvision calls the classifier head of AlexNet and VGG.
_TORCHVISION_FC8 = "classifier.6"


def build_backbone(
    name: str, weights: Weights, size: int | Sizes | None
) -> tuple[nn.Module, BackboneSpec]:
    """Build a timm network and load its pretrained weights.

    Parameters
    ----------
    name : str
        What messages call the backbone.
    weights : Weights
        The architecture and its tensors.
    size : int, Sizes or None
        The side of the pictures in pixels. None means the backbone's usual size.

    Returns
    -------
    backbone : torch.nn.Module
        The network on the CPU, with the classifier head that its weights have, if any.
    spec : BackboneSpec
        Its description, set to give pooled features in float32.

    Raises
    ------
    OpensetError
        If the weights do not fit the architecture at this size, or if the size is no multiple of
        the patches' size.
    """
    architecture = weights.architecture.split(".")[0]
    config = timm.get_pretrained_cfg(weights.architecture) or timm.models.PretrainedCfg()
    is_dinov2 = architecture.endswith("dinov2")
    if isinstance(size, Sizes):
        size = size.dinov2 if is_dinov2 else size.other
    size = size or (DINOV2_SIZE if is_dinov2 else config.input_size[-1])
    tensors = dict(weights.tensors)
    # In the variants with registers, the position embeddings lack the class token's row, so timm
    # resamples those.
    if is_dinov2 and "reg" not in architecture and "pos_embed" in tensors:
        side = max(1, size // DINOV2_PATCH)
        positions = dinov2_positions(tensors["pos_embed"].float().numpy(), side)
        tensors["pos_embed"] = torch.from_numpy(positions)

    # The network gets the file's number of classes, because only then does timm insist that every
    # tensor matches.
    heads = [config.classifier] if isinstance(config.classifier, str) else config.classifier or []
    class_count = max(len(tensors.get(f"{head}.weight", ())) for head in (*heads, _TORCHVISION_FC8))
    arguments: dict[Any, Any] = {"num_classes": class_count}
    if config.fixed_input_size:
        arguments["img_size"] = size
    # This makes timm load these tensors, and neither download any nor drop a class from the head.
    overlay = {"state_dict": tensors, "num_classes": class_count, "label_offset": 0}
    try:
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state as it is
            backbone = timm.create_model(
                weights.architecture, pretrained=True, pretrained_cfg_overlay=overlay, **arguments
            )
    except Exception as error:  # each architecture reports a mismatch in its own way
        raise OpensetError(
            f"the weights of {name} do not fit {architecture} at {size} px; "
            "check --size and --set architecture"
        ) from error

    patch_size = getattr(getattr(backbone, "patch_embed", None), "patch_size", 1)
    check_whole_patches(name, size, patch_size if isinstance(patch_size, int) else patch_size[0])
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

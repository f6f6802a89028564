"""Preparing the presets' backbones, DINOv2 and SigLIP, with NumPy alone.

This is why the light install needs no PyTorch, and why a first use need not wait for it to load.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError, cause_of
from openset.encoders.backbones.hub import ALIASES, REPOSITORIES, fetch
from openset.encoders.backbones.transformers_layout import is_text_tower, to_timm
from openset.encoders.networks.specs import BackboneSpec, Sizes

# DINOv2's usual size here, in pixels. timm's default of 518 costs seven times the arithmetic.
DINOV2_SIZE = 224
# The side of one of DINOv2's patches, in pixels.
DINOV2_PATCH = 14
# The variants of DINOv2, by the width of their tokens.
DINOV2_WIDTHS = {384: "small", 768: "base", 1024: "large"}
# The width of an attention head, and what layer normalisation adds to the variance. Both are the
# same in every backbone that is prepared here.
HEAD_WIDTH = 64
EPSILON = 1e-6

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_SIGLIP = "vit_base_patch16_siglip_224"
_SIGLIP_SIZE = 224
# The coefficient of the cubic kernel in PyTorch's bicubic interpolation.
_CUBIC = -0.75


class NativeBackbone(NamedTuple):
    """A backbone that has been read without PyTorch.

    Attributes
    ----------
    spec : BackboneSpec
        Its architecture, its size and the normalisation of its pixels.
    tensors : dict of str to ndarray
        Its float32 weights, named as in ``Embedder``.
    """

    spec: BackboneSpec
    tensors: dict[str, Array]


def read_native(
    name: str, file: Path | None, size: int | Sizes | None, architecture: str | None
) -> NativeBackbone | None:
    """Read a backbone with NumPy, if it is a plain DINOv2 or SigLIP.

    A file is recognised only as DINOv2. SigLIP must be asked for by name, at its own size.

    Parameters
    ----------
    name : str
        The name that the user gave, or the file's name.
    file : Path or None
        The weights file. With None, the weights are fetched from the hub by ``name``.
    size : int, Sizes or None
        The side of the pictures in pixels. None means the backbone's usual size.
    architecture : str or None
        The architecture that the user stated, if any. A file that has one is left to timm.

    Returns
    -------
    NativeBackbone or None
        The backbone, or None if PyTorch and timm must prepare it.

    Raises
    ------
    OpensetError
        If the weights cannot be fetched or read, or if the size is no multiple of the patches'
        size.
    """
    if architecture and file:
        return None
    if not file:
        # This is timm's name without the tag of its pretraining, or empty for an unknown name.
        architecture = REPOSITORIES.get(ALIASES.get(name, ""), "").partition(".")[0]
        wanted_size = size.other if isinstance(size, Sizes) else size
        is_usual_siglip = architecture == _SIGLIP and wanted_size in (None, _SIGLIP_SIZE)
        if not (is_usual_siglip or architecture.endswith("dinov2")):
            return None
    tensors = _read_tensors(file or fetch(ALIASES[name]))
    architecture = architecture or _dinov2_architecture(tensors)
    if not architecture:
        return None
    if architecture == _SIGLIP:
        size = _SIGLIP_SIZE
        mean = std = (0.5, 0.5, 0.5)
    else:
        if isinstance(size, Sizes):
            size = size.dinov2
        size = size or DINOV2_SIZE
        mean = _IMAGENET_MEAN
        std = _IMAGENET_STD
        check_whole_patches(name, size, DINOV2_PATCH)
        tensors["pos_embed"] = dinov2_positions(tensors["pos_embed"], size // DINOV2_PATCH)
    spec = BackboneSpec(
        name=name,
        architecture=architecture,
        arguments={"num_classes": 0, "img_size": size},
        mean=mean,
        std=std,
        size=size,
        licence=None if file else "apache-2.0",
    )
    return NativeBackbone(spec, {f"backbone.{key}": value for key, value in tensors.items()})


def _dinov2_architecture(tensors: Mapping[str, Any]) -> str | None:
    """Name the architecture if these are exactly a DINOv2's weights, with no registers or head."""
    projection = tensors.get("patch_embed.proj.weight")
    if projection is None or projection.shape[-1] != DINOV2_PATCH:
        return None
    variant = DINOV2_WIDTHS.get(len(projection))
    if not variant:
        return None
    expected = {"cls_token", "pos_embed"}
    layers = ["patch_embed.proj", "norm"]
    for number in range(24 if variant == "large" else 12):
        block = f"blocks.{number}"
        expected |= {f"{block}.ls1.gamma", f"{block}.ls2.gamma"}
        for layer in ("norm1", "attn.qkv", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2"):
            layers.append(f"{block}.{layer}")
    expected |= {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
    return f"vit_{variant}_patch14_dinov2" if tensors.keys() - {"mask_token"} == expected else None


def check_whole_patches(name: str, size: int, patch_size: int) -> None:
    """Refuse a size at which a transformer would silently drop the last pixels.

    Parameters
    ----------
    name : str
        What the message calls the backbone.
    size : int
        The side of the pictures, in pixels.
    patch_size : int
        The side of one of the backbone's patches, in pixels.

    Raises
    ------
    OpensetError
        If ``size`` is not a multiple of ``patch_size``. The message names the nearest size that is.
    """
    if size % patch_size:
        raise OpensetError(
            f"{name} works on patches of {patch_size} px, and {size} is not a multiple; "
            f"use --size {max(1, round(size / patch_size)) * patch_size}"
        )


def dinov2_positions(positions: Floats, side: int) -> Floats:
    """Resample DINOv2's position embeddings to another grid of patches.

    The interpolation is bicubic with no antialiasing, as in DINOv2's training. timm's own
    resampling antialiases.

    Parameters
    ----------
    positions : ndarray of shape (1, 1 + n_stored_patches, width)
        The class token's position embedding, followed by those of a square grid of patches.
    side : int
        The number of patches along the new grid.

    Returns
    -------
    ndarray of shape (1, 1 + side * side, width)
        The class token's embedding as it was, followed by the new grid's, in float32.
    """
    stored_side = round((positions.shape[1] - 1) ** 0.5)
    # Along each axis, a new patch is a weighted sum of the four stored patches around its centre.
    centres = (np.arange(side) + 0.5) * stored_side / side - 0.5
    neighbours = np.floor(centres)[:, None] + np.arange(-1, 3)
    distance = np.abs(neighbours - centres[:, None])
    near = ((_CUBIC + 2) * distance - _CUBIC - 3) * distance**2 + 1
    far = _CUBIC * (((distance - 5) * distance + 8) * distance - 4)
    weights = np.zeros((side, stored_side))
    rows = np.arange(side)[:, None]
    columns = neighbours.clip(0, stored_side - 1).astype(int)
    np.add.at(weights, (rows, columns), np.where(distance <= 1, near, far))
    stored_grid = positions[0, 1:].reshape(stored_side, stored_side, -1)
    grid = weights @ np.tensordot(weights, stored_grid, 1)
    return np.concatenate([positions[:, :1], grid.reshape(1, side**2, -1)], 1).astype(np.float32)


def _read_tensors(path: Path) -> dict[str, Array]:
    """Read a vision transformer's weights. Any other file gives none, and is left to timm."""
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if not is_text_tower(name)]  # noqa: SIM118
            # A vision transformer has a class token, or else SigLIP's learned query, its probe.
            if not any(name.endswith(("cls_token", "head.probe")) for name in names):
                return {}
            # Other types, such as bfloat16, which NumPy lacks, are left to PyTorch.
            if {file.get_slice(name).get_dtype() for name in names} - {"F32", "F16"}:
                return {}
            tensors = {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
        renamed = to_timm(tensors, np.concatenate)
        return {name: tensor for name, tensor in renamed.items() if name != "mask_token"}
    except (OSError, KeyError, SafetensorError) as error:
        raise damaged_file_error(path, error) from error


def damaged_file_error(path: Path, error: Exception) -> OpensetError:
    """Make the error for a weights file that cannot be read as safetensors.

    Parameters
    ----------
    path : Path
        The file that was being read.
    error : Exception
        What reading it raised.

    Returns
    -------
    OpensetError
        The error for the caller to raise.
    """
    return OpensetError(
        f"{path} is damaged, or is not a .safetensors file ({cause_of(error)}); download it "
        "again, or convert a .pth or .bin with safetensors.torch.save_file"
    )

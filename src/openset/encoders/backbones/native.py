"""Preparing the presets' own backbones, DINOv2 and SigLIP, with NumPy alone.

So the light install needs no PyTorch, and a first use need not wait for it to load.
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

DINOV2_SIZE = 224  # timm's 518 costs seven times the arithmetic
DINOV2_WIDTHS = {384: "small", 768: "base", 1024: "large"}
HEAD_WIDTH, EPSILON = 64, 1e-6  # of attention and of layer normalisation, in all of them

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SIGLIP, _SIGLIP_SIZE = "vit_base_patch16_siglip_224", 224
_CUBIC = -0.75  # PyTorch's


class Native(NamedTuple):
    spec: BackboneSpec
    tensors: dict[str, Array]  # named as ``Embedder`` names them


def read_native(
    name: str, file: Path | None, size: int | Sizes | None, architecture: str | None
) -> Native | None:
    """Read a backbone by its name or its file, if it is one of those."""
    if architecture and file:
        return None
    if not file:
        architecture = REPOSITORIES.get(ALIASES.get(name, ""), "").partition(".")[0]
        wanted = size.other if isinstance(size, Sizes) else size
        siglip = architecture == _SIGLIP and wanted in (None, _SIGLIP_SIZE)
        if not (siglip or architecture.endswith("dinov2")):
            return None
    tensors = _tensors(file or fetch(ALIASES[name]))
    if not (architecture := architecture or dinov2_in(tensors)):
        return None
    if architecture == _SIGLIP:
        size, (mean, std) = _SIGLIP_SIZE, ((0.5,) * 3,) * 2
    else:
        size, (mean, std) = (size.dinov2 if isinstance(size, Sizes) else size), _IMAGENET
        check_whole_patches(name, size := size or DINOV2_SIZE, 14)
        tensors["pos_embed"] = dinov2_positions(tensors["pos_embed"], size // 14)
    spec = BackboneSpec(
        name=name,
        architecture=architecture,
        arguments={"num_classes": 0, "img_size": size},
        mean=mean,
        std=std,
        size=size,
        licence=None if file else "apache-2.0",
    )
    return Native(spec, {f"backbone.{key}": value for key, value in tensors.items()})


def dinov2_in(tensors: Mapping[str, Any]) -> str | None:
    """Name the architecture of a whole, plain DINOv2: with no registers, and no head."""
    patches = tensors.get("patch_embed.proj.weight")
    if patches is None or patches.shape[-1] != 14 or not (kind := DINOV2_WIDTHS.get(len(patches))):
        return None
    layers = ("norm1", "attn.qkv", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2")
    blocks = [f"blocks.{number}" for number in range(24 if kind == "large" else 12)]
    paired = ["patch_embed.proj", "norm", *(f"{b}.{layer}" for b in blocks for layer in layers)]
    names = {f"{layer}.{part}" for layer in paired for part in ("weight", "bias")}
    names |= {"cls_token", "pos_embed", *(f"{b}.ls{n}.gamma" for b in blocks for n in (1, 2))}
    return f"vit_{kind}_patch14_dinov2" if tensors.keys() - {"mask_token"} == names else None


def check_whole_patches(name: str, size: int, step: int) -> None:
    """Refuse a size at which a transformer would silently drop the last pixels."""
    if size % step:
        raise OpensetError(
            f"{name} works on patches of {step} px, and {size} is not a multiple; "
            f"use --size {max(1, round(size / step)) * step}"
        )


def dinov2_positions(positions: Floats, side: int) -> Floats:
    """Resample the positions without antialiasing, as DINOv2's training did and timm does not."""
    stored = round((positions.shape[1] - 1) ** 0.5)
    places = (np.arange(side) + 0.5) * stored / side - 0.5
    cells = np.floor(places)[:, None] + np.arange(-1, 3)
    x, weights = np.abs(cells - places[:, None]), np.zeros((side, stored))
    near, far = ((_CUBIC + 2) * x - _CUBIC - 3) * x**2 + 1, _CUBIC * (((x - 5) * x + 8) * x - 4)
    where = np.arange(side)[:, None], cells.clip(0, stored - 1).astype(int)
    np.add.at(weights, where, np.where(x <= 1, near, far))
    grid = weights @ np.tensordot(weights, positions[0, 1:].reshape(stored, stored, -1), 1)
    return np.concatenate([positions[:, :1], grid.reshape(1, side**2, -1)], 1).astype(np.float32)


def _tensors(path: Path) -> dict[str, Array]:
    """Read a vision transformer's tensors. Any other file gives none, and is left to timm."""
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if not is_text_tower(name)]  # noqa: SIM118
            if not any(name.endswith(("cls_token", "head.probe")) for name in names):
                return {}
            if {file.get_slice(name).get_dtype() for name in names} - {"F32", "F16"}:
                return {}
            tensors = {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
        return {k: v for k, v in to_timm(tensors, np.concatenate).items() if k != "mask_token"}
    except (OSError, KeyError, SafetensorError) as error:
        raise not_whole(path, error) from error


def not_whole(path: Path, error: Exception) -> OpensetError:
    return OpensetError(
        f"{path} is not a whole .safetensors file ({cause_of(error)}); download it again, or "
        "convert a .pth or .bin with safetensors.torch.save_file"
    )

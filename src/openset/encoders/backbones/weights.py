"""Finding a backbone's weights, and telling which architecture they belong to."""

import json
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import safetensors.torch
import timm
import torch
from torch import Tensor

from openset.base.errors import OpensetError, listed
from openset.encoders.backbones.hub import ALIASES, REPOSITORIES, fetch
from openset.encoders.backbones.native import DINOV2_WIDTHS, not_whole
from openset.encoders.backbones.transformers_layout import to_timm
from openset.encoders.pytorch import alexnet  # noqa: F401 - registers its name with timm


@dataclass(frozen=True)
class Weights:
    architecture: str  # a timm name, with its pretraining tag where that is known
    tensors: dict[str, Tensor]
    licence: str | None = None  # as timm states it for weights that come by name


def download(name: str) -> Weights:
    """Fetch weights by name, from the Hugging Face hub's local cache or else from the hub."""
    if repository := ALIASES.get(name):
        architecture = REPOSITORIES[repository]
    else:
        architecture = _timm_name(name.removeprefix("hf-hub:").removeprefix("timm/"))
        repository = timm.get_pretrained_cfg_value(architecture, "hf_hub_id")
    if not repository:
        raise OpensetError(
            f"{name} has no weights on the hub; save its state dictionary as {name}.safetensors, "
            "and pass that as --backbone"
        )
    licence = timm.get_pretrained_cfg_value(architecture, "license")
    return Weights(architecture, _tensors(fetch(repository)), licence)


def read_local(path: Path, architecture: str | None) -> Weights:
    """Read a weights file. Without an architecture, what lies in and beside the file tells it."""
    tensors = _tensors(path)
    name = architecture or _declared(path) or _dinov2(tensors)
    if name is None:
        raise OpensetError(
            f"cannot tell which network {path} is for; add --set architecture=TIMM_NAME"
        )
    return Weights(_timm_name(name), tensors)


def _tensors(path: Path) -> dict[str, Tensor]:
    try:
        return to_timm(safetensors.torch.load(path.read_bytes()), torch.cat)
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise not_whole(path, error) from error


def _declared(path: Path) -> str | None:
    if timm.is_model(path.stem):
        return path.stem
    try:
        config = json.loads(path.with_name("config.json").read_bytes())
        name, tag = config["architecture"], config.get("pretrained_cfg", {}).get("tag")
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return f"{name}.{tag}" if tag else str(name)


def _dinov2(tensors: dict[str, Tensor]) -> str | None:
    patches = tensors.get("patch_embed.proj.weight")
    if patches is None or patches.shape[-1] != 14 or "blocks.0.ls1.gamma" not in tensors:
        return None
    kind = DINOV2_WIDTHS.get(len(patches))
    return kind and f"vit_{kind}_patch14_dinov2"


def _timm_name(name: str) -> str:
    tagged = timm.list_pretrained()
    if timm.is_model(name) and ("." not in name or name in tagged):
        return name
    similar = get_close_matches(name, [*ALIASES, *timm.list_models(), *tagged])
    hint = f"did you mean {listed(similar)}?" if similar else "give a timm name or a weights file"
    raise OpensetError(f"no backbone named {name!r}; {hint}")

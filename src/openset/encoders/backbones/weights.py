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
from openset.encoders.backbones.native import DINOV2_PATCH, DINOV2_WIDTHS, damaged_file_error
from openset.encoders.backbones.transformers_layout import to_timm
from openset.encoders.pytorch import alexnet  # noqa: F401 - registers its name with timm


@dataclass(frozen=True)
class Weights:
    """A backbone's pretrained weights, as PyTorch tensors.

    Attributes
    ----------
    architecture : str
        timm's name for the network, with the tag of its pretraining after a dot where that is
        known.
    tensors : dict of str to Tensor
        The weights by name. Those from the transformers library have been renamed to timm's layout.
    licence : str or None
        The licence that timm states for weights that were fetched by name. A file has None.
    """

    architecture: str
    tensors: dict[str, Tensor]
    licence: str | None = None


def download(name: str) -> Weights:
    """Fetch weights by name, from the Hugging Face hub's local cache or else from the hub.

    Parameters
    ----------
    name : str
        A key of ``ALIASES``, or a timm name, which may start with "hf-hub:" or "timm/".

    Returns
    -------
    Weights
        The tensors, with their architecture and licence.

    Raises
    ------
    OpensetError
        If no backbone has this name, or if its weights cannot be fetched or read.
    """
    if repository := ALIASES.get(name):
        architecture = REPOSITORIES[repository]
    else:
        architecture = _check_timm_name(name.removeprefix("hf-hub:").removeprefix("timm/"))
        repository = timm.get_pretrained_cfg_value(architecture, "hf_hub_id")
    if not repository:
        raise OpensetError(
            f"{name} has no weights on Hugging Face; save its state dictionary as "
            f"{name}.safetensors, and pass that as --backbone"
        )
    licence = timm.get_pretrained_cfg_value(architecture, "license")
    return Weights(architecture, _read_tensors(fetch(repository)), licence)


def read_local(path: Path, architecture: str | None) -> Weights:
    """Read weights from a safetensors file.

    Parameters
    ----------
    path : Path
        The file, in the layout of timm or of the transformers library.
    architecture : str or None
        timm's name for the network. With None, it is taken from the file's name, then from a
        ``config.json`` beside the file, and then from the weights' shapes if they are DINOv2's.

    Returns
    -------
    Weights
        The tensors, with their architecture.

    Raises
    ------
    OpensetError
        If the file cannot be read, or if the architecture is unknown or cannot be told.
    """
    tensors = _read_tensors(path)
    name = architecture or _declared_architecture(path) or _guess_dinov2(tensors)
    if name is None:
        raise OpensetError(
            f"cannot tell which network {path} is for; add --set architecture=TIMM_NAME"
        )
    return Weights(_check_timm_name(name), tensors)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return to_timm(safetensors.torch.load(path.read_bytes()), torch.cat)
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise damaged_file_error(path, error) from error


def _declared_architecture(path: Path) -> str | None:
    """Take the architecture from the file's name, or from timm's ``config.json`` beside it."""
    if timm.is_model(path.stem):
        return path.stem
    try:
        config = json.loads(path.with_name("config.json").read_bytes())
        name = config["architecture"]
        tag = (config.get("pretrained_cfg") or {}).get("tag")
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return f"{name}.{tag}" if tag else str(name)


def _guess_dinov2(tensors: dict[str, Tensor]) -> str | None:
    """Name the variant of DINOv2 that has weights of these shapes, if one has."""
    projection = tensors.get("patch_embed.proj.weight")
    if projection is None or projection.shape[-1] != DINOV2_PATCH:
        return None
    if "blocks.0.ls1.gamma" not in tensors:
        return None
    variant = DINOV2_WIDTHS.get(len(projection))
    return f"vit_{variant}_patch14_dinov2" if variant else None


def _check_timm_name(name: str) -> str:
    """Return the name if timm knows it, or raise an error that suggests similar names."""
    tagged = timm.list_pretrained()
    if timm.is_model(name) and ("." not in name or name in tagged):
        return name
    similar = get_close_matches(name, [*ALIASES, *timm.list_models(), *tagged])
    hint = f"did you mean {listed(similar)}?" if similar else "give a timm name or a weights file"
    raise OpensetError(f"no backbone named {name!r}; {hint}")

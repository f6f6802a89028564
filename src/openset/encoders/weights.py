"""Finding a backbone's weights, and telling which architecture they belong to."""

import json
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import huggingface_hub
import safetensors.torch
import timm
from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError
from torch import Tensor

from openset.base.errors import OpensetError, cause_of, listed
from openset.encoders import alexnet  # noqa: F401 - registers its name with timm
from openset.encoders.transformers_layout import to_timm

_FILE = "model.safetensors"
_DINOV2 = {f"facebook/dinov2-{s}": f"vit_{s}_patch14_dinov2" for s in ("small", "base", "large")}
# Repositories in the transformers layout, with timm's name for the same weights.
_REPOSITORIES = {
    **{repository: f"{name}.lvd142m" for repository, name in _DINOV2.items()},
    "google/vit-base-patch16-224": "vit_base_patch16_224.orig_in21k_ft_in1k",
    "google/siglip-base-patch16-224": "vit_base_patch16_siglip_224.webli",
}
_ALIASES = {
    alias: repository
    for repository, name in _REPOSITORIES.items()
    for alias in (repository, repository.split("/")[1], name, _DINOV2.get(repository, name))
}
_ALIASES["siglip-base"] = _ALIASES["siglip-base-patch16-224"]
_DINOV2_WIDTHS = dict(zip((384, 768, 1024), _DINOV2.values(), strict=True))


@dataclass(frozen=True)
class Weights:
    architecture: str  # a timm name, with its pretraining tag where that is known
    tensors: dict[str, Tensor]


def download(name: str) -> Weights:
    """Fetch weights by name, from the Hugging Face hub's local cache or else from the hub."""
    if repository := _ALIASES.get(name):
        architecture = _REPOSITORIES[repository]
    else:
        architecture = _timm_name(name.removeprefix("hf-hub:").removeprefix("timm/"))
        repository = timm.get_pretrained_cfg_value(architecture, "hf_hub_id")
    remedy = "or pass a .safetensors file as --backbone"
    if not repository:
        raise OpensetError(
            f"{name} has no weights on the hub; save its state dictionary as {name}.safetensors, "
            "and pass that as --backbone"
        )
    repository, _, revision = repository.partition("@")
    path = huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=revision or None)
    try:
        if not isinstance(path, str):
            path = huggingface_hub.hf_hub_download(repository, _FILE, revision=revision or None)
    except (RemoteEntryNotFoundError, RepositoryNotFoundError) as error:
        raise OpensetError(
            f"the hub offers no {_FILE} for {repository}; choose another backbone, {remedy}"
        ) from error
    except Exception as error:  # each HTTP library and proxy fails in its own way
        raise OpensetError(
            f"the backbone {name} is not on this machine and {repository} cannot be downloaded "
            f"from Hugging Face; go online once, {remedy}"
        ) from error
    return Weights(architecture, _tensors(Path(path)))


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
        return to_timm(safetensors.torch.load(path.read_bytes()))
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise OpensetError(
            f"{path} is not a whole .safetensors file ({cause_of(error)}); download it again, or "
            "convert a .pth or .bin with safetensors.torch.save_file"
        ) from error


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
    return _DINOV2_WIDTHS.get(len(patches))


def _timm_name(name: str) -> str:
    tagged = timm.list_pretrained()
    if timm.is_model(name) and ("." not in name or name in tagged):
        return name
    similar = get_close_matches(name, [*_ALIASES, *timm.list_models(), *tagged])
    hint = f"did you mean {listed(similar)}?" if similar else "give a timm name or a weights file"
    raise OpensetError(f"no backbone named {name!r}; {hint}")

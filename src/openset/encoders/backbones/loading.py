"""A backbone by name or file, exported once and from then on loaded without PyTorch."""

import hashlib
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from openset.base import progress
from openset.base.archive import read_archive, write_archive
from openset.base.cache import cache_folder
from openset.base.errors import OpensetError, cause_of, check_full_install, warn
from openset.encoders.networks.network import Network, network_in
from openset.encoders.networks.specs import BackboneSpec, Precision, Sizes, middle_layers

DEFAULT_BACKBONE = "dinov2-small"

_EXPORT_VERSION = 4  # raise it when the same weights would be exported differently
_EXPORTS_KEPT = 6
_FINE_IN_INT8 = (
    "vit_small_patch14_dinov2",
    "vit_base_patch14_dinov2",
    "vit_base_patch16_siglip_224",
)
_SPEC_MEMBER = "spec.json"
_WEIGHTS_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".onnx")


def load_backbone(
    backbone: str,
    size: int | Sizes | None,
    architecture: str | None = None,
    precision: Precision | Literal["auto"] = "float32",
    patches: tuple[int, ...] | None = None,
    *,
    summaries: bool = False,
) -> Network[BackboneSpec]:
    """Load a backbone, or a pair ``FIRST+SECOND``, which runs at the size of the first.

    The precision ``auto`` is int8 where accuracy is known to survive that. With ``patches`` it also
    gives each patch's features, from those layers or else from its middle ones. With
    ``summaries``, a lone transformer with a class token also gives those of its patches.
    """
    parts = [backbone] if backbone.count("+") != 1 or _file_at(backbone) else backbone.split("+")
    files = [_local_file(part) for part in parts]
    names = [file.name if file else part for file, part in zip(files, parts, strict=True)]
    if parts[1:] and patches is not None:
        raise _no_pair("+".join(names))

    def export(part: int, size: int | Sizes | None) -> Network[BackboneSpec]:
        from openset.encoders.backbones.native import EPSILON, HEAD_WIDTH, read_native
        from openset.encoders.networks.assembly import transformer_network
        from openset.encoders.networks.transformer import depth_of

        name, file = names[part], files[part]
        if native := read_native(name, file, size, architecture):
            (spec, tensors), width = native, native.tensors["backbone.pos_embed"].shape[-1]
            layers = () if patches is None else middle_layers(depth_of(tensors), patches)
            spec = chosen(spec, layers, summarisable="backbone.cls_token" in tensors)
            return transformer_network(spec, tensors, width // HEAD_WIDTH, EPSILON)
        check_full_install(f"the backbone {name}")
        from openset.encoders.backbones.pretrained import build
        from openset.encoders.backbones.weights import download, read_local
        from openset.encoders.export import can_summarise, export_backbone
        from openset.encoders.pytorch.patch_features import checked_layers

        backbone, spec = build(
            name, read_local(file, architecture) if file else download(name), size
        )
        layers = () if patches is None else checked_layers(backbone, patches)
        spec = chosen(spec, layers, summarisable=can_summarise(backbone, spec))
        return export_backbone(backbone, spec)

    def chosen(spec: BackboneSpec, layers: tuple[int, ...], *, summarisable: bool) -> BackboneSpec:
        int8 = precision == "int8" or (precision == "auto" and spec.architecture in _FINE_IN_INT8)
        changes = {"layers": layers, "whole": bool(layers)}
        changes["summaries"] = summaries and summarisable and len(parts) == 1
        return spec.model_copy(update=changes | {"precision": "int8" if int8 else "float32"})

    def make() -> Network[BackboneSpec]:
        with progress.task(f"Preparing {whole}, once on this machine"):
            from openset.encoders.networks.assembly import pair_network

            first = export(0, size)
            return pair_network(whole, first, export(1, first.spec.size)) if parts[1:] else first

    whole, contents = "+".join(names), (file and _content(file) for file in files)
    return _kept([whole, size, architecture, precision, patches, summaries, *contents], make)


def trunk_of(whole: Network[BackboneSpec], cut: int) -> Network[BackboneSpec]:
    """Give the backbone less its last ``cut`` layers."""
    if whole.spec.partner:
        raise _no_pair(whole.spec.name)
    if not cut:
        return whole

    def make() -> Network[BackboneSpec]:
        from openset.encoders.export import export_backbone
        from openset.encoders.pytorch.rebuilding import rebuild

        spec = whole.spec.model_copy(update={"cut": cut})
        with progress.task(f"Preparing the trunk of {spec.name}, once on this machine"):
            return export_backbone(rebuild(whole).get_submodule("backbone"), spec)

    return _kept([whole.spec.name, whole.fingerprint.hex(), cut], make)


def _no_pair(name: str) -> OpensetError:
    return OpensetError(f"this method takes one backbone, and {name} is a pair")


def _kept(
    identity: list[object], make: Callable[[], Network[BackboneSpec]]
) -> Network[BackboneSpec]:
    key = hashlib.sha256(json.dumps([_EXPORT_VERSION, *identity]).encode()).hexdigest()[:32]
    cached = cache_folder() / "exports" / f"{key}.zip"
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):  # absent or damaged
        members = read_archive(cached)
        with suppress(OSError):
            cached.touch()
        return network_in(members, BackboneSpec(**json.loads(members[_SPEC_MEMBER])))
    network = make()
    _keep(network, cached)
    return network


def _file_at(backbone: str) -> Path | None:
    path = Path(backbone).expanduser()
    return next(filter(Path.is_file, (path, path / "model.safetensors")), None)


def _local_file(backbone: str) -> Path | None:
    if not (file := _file_at(backbone)) and Path(backbone).suffix in _WEIGHTS_SUFFIXES:
        raise OpensetError(f"no weights file {backbone}; check the path")
    return file


def _content(file: Path) -> list[str]:
    """Digest the weights, and the configuration beside them that may name their architecture."""
    digests = []
    for path in filter(Path.is_file, (file, file.with_name("config.json"))):
        try:
            with path.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
        except OSError as error:
            raise OpensetError(f"cannot read {path}: {cause_of(error)}; check it") from error
    return digests


def _keep(network: Network[BackboneSpec], path: Path) -> None:
    spec = json.dumps(network.spec.model_dump()).encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(path, {_SPEC_MEMBER: spec, **network.members()})
    except (OSError, OpensetError):
        warn(f"cannot keep the prepared backbone in {path.parent}; set OPENSET_CACHE elsewhere")
    with suppress(OSError):  # another process may be tidying too
        by_age = sorted(path.parent.iterdir(), key=lambda entry: -entry.stat().st_mtime)
        for old in by_age[_EXPORTS_KEPT:]:
            old.unlink()

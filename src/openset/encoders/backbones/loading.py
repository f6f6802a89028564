"""Loading a backbone by name or from a file.

A backbone is exported to ONNX on its first use, and the export is cached. From then on it loads
without PyTorch.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from openset.base import progress
from openset.base.archive import read_archive, write_archive
from openset.base.cache import cache_folder
from openset.base.errors import OpensetError, cause_of, check_full_install, warn
from openset.encoders.networks.network import Network, network_in
from openset.encoders.networks.specs import BackboneSpec, Precision, Sizes, middle_layers

DEFAULT_BACKBONE = "dinov2-small"

# This is part of each cache key. Raise it when the same weights would be exported differently.
_EXPORT_VERSION = 4
# The cache keeps so many exports, and drops those that were used longest ago.
_EXPORTS_KEPT = 6
# The architectures whose accuracy is known to survive quantization.
_ACCURATE_IN_INT8 = (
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
    """Load a pretrained backbone, or a pair of them, preparing it on its first use.

    Parameters
    ----------
    backbone : str
        A name such as "dinov2-small", a timm name, or the path of a safetensors file or of its
        folder. ``FIRST+SECOND`` is a pair, which runs at the size of the first.
    size : int, Sizes or None
        The side of the pictures in pixels. None means the backbone's usual size.
    architecture : str, optional
        The timm architecture of a weights file, for when the file does not tell it.
    precision : {"float32", "int8", "auto"}, default="float32"
        "auto" is int8 for the backbones whose accuracy is known to survive that.
    patches : tuple of int, optional
        If it is given, the network also gives each patch's features, from these layers, counted
        from 1. An empty tuple chooses the middle layers.
    summaries : bool, default=False
        Whether to give summaries of the patches too. Only a single plain transformer with a class
        token can, and any other backbone is loaded without them.

    Returns
    -------
    Network
        The backbone. Its spec says which size, precision and outputs it ended up with.

    Raises
    ------
    OpensetError
        If the weights cannot be found or read, if the backbone cannot run as it is asked to, or if
        it needs PyTorch and that is not installed.
    """
    is_pair = backbone.count("+") == 1 and not _file_at(backbone)
    parts = backbone.split("+") if is_pair else [backbone]
    files = [_local_file(part) for part in parts]
    names = [file.name if file else part for file, part in zip(files, parts, strict=True)]
    full_name = "+".join(names)
    if is_pair and patches is not None:
        raise _pair_error(full_name)
    request = _Request(architecture, precision, patches, summaries=summaries and not is_pair)

    def make() -> Network[BackboneSpec]:
        with progress.task(f"Preparing {full_name}, once on this machine"):
            from openset.encoders.networks.assembly import pair_network

            first = _export(names[0], files[0], size, request)
            if not is_pair:
                return first
            second = _export(names[1], files[1], first.spec.size, request)
            return pair_network(full_name, first, second)

    digests = [_content_digests(file) if file else None for file in files]
    identity: list[object] = [full_name, size, architecture, precision, patches, summaries]
    return _cached_export([*identity, *digests], make)


@dataclass(frozen=True)
class _Request:
    """The arguments of ``load_backbone`` that hold for both backbones of a pair."""

    architecture: str | None
    precision: Precision | Literal["auto"]
    patches: tuple[int, ...] | None
    summaries: bool

    def apply_to(
        self, spec: BackboneSpec, layers: tuple[int, ...], *, summarisable: bool
    ) -> BackboneSpec:
        """Copy a backbone's spec, with the outputs and the precision that were asked for.

        ``layers`` are those that give the patches' features. If there are any, the network also
        gives a feature of the whole picture, which the spec calls ``whole``.
        """
        precision = self.precision
        if precision == "auto":
            precision = "int8" if spec.architecture in _ACCURATE_IN_INT8 else "float32"
        changes = {
            "layers": layers,
            "whole": bool(layers),
            "summaries": self.summaries and summarisable,
            "precision": precision,
        }
        return spec.model_copy(update=changes)


def _export(
    name: str, file: Path | None, size: int | Sizes | None, request: _Request
) -> Network[BackboneSpec]:
    """Prepare one backbone, with NumPy alone if it is DINOv2 or SigLIP, and else with PyTorch."""
    from openset.encoders.backbones.native import EPSILON, HEAD_WIDTH, read_native
    from openset.encoders.networks.assembly import transformer_network
    from openset.encoders.networks.transformer import depth_of

    patches = request.patches
    if native := read_native(name, file, size, request.architecture):
        tensors = native.tensors
        width = tensors["backbone.pos_embed"].shape[-1]
        layers = () if patches is None else middle_layers(depth_of(tensors), patches)
        spec = request.apply_to(native.spec, layers, summarisable="backbone.cls_token" in tensors)
        return transformer_network(spec, tensors, width // HEAD_WIDTH, EPSILON)

    check_full_install(f"the backbone {name}")
    from openset.encoders.backbones.pretrained import build_backbone
    from openset.encoders.backbones.weights import download, read_local
    from openset.encoders.export import can_summarise, export_backbone
    from openset.encoders.pytorch.patch_features import choose_layers

    # The weights are given no name, so that they are freed once the module is built.
    backbone, spec = build_backbone(
        name, read_local(file, request.architecture) if file else download(name), size
    )
    layers = () if patches is None else choose_layers(backbone, patches)
    spec = request.apply_to(spec, layers, summarisable=can_summarise(backbone, spec))
    return export_backbone(backbone, spec)


def trunk_of(whole: Network[BackboneSpec], cut: int) -> Network[BackboneSpec]:
    """Cut the last layers off a backbone, so that a tail can train them.

    Parameters
    ----------
    whole : Network
        The complete backbone.
    cut : int
        The number of last layers to remove. With 0, the backbone is returned as it is.

    Returns
    -------
    Network
        The frozen first layers, which give the flattened activations that the others would take.

    Raises
    ------
    OpensetError
        If the backbone is a pair, is of a kind that cannot be cut, or has too few layers.
    """
    if whole.spec.partner:
        raise _pair_error(whole.spec.name)
    if not cut:
        return whole

    def make() -> Network[BackboneSpec]:
        from openset.encoders.export import export_backbone
        from openset.encoders.pytorch.rebuilding import rebuild

        spec = whole.spec.model_copy(update={"cut": cut})
        with progress.task(f"Preparing {spec.name} for training, once on this machine"):
            return export_backbone(rebuild(whole).get_submodule("backbone"), spec)

    return _cached_export([whole.spec.name, whole.fingerprint.hex(), cut], make)


def _pair_error(name: str) -> OpensetError:
    """Make the error for a pair of backbones where a method can use only one."""
    return OpensetError(
        f"this method takes one backbone, and {name} is a pair; give one of the two as --backbone"
    )


def _cached_export(
    identity: list[object], make: Callable[[], Network[BackboneSpec]]
) -> Network[BackboneSpec]:
    """Load the export that ``identity`` stands for from the cache, or else make and store it."""
    key = hashlib.sha256(json.dumps([_EXPORT_VERSION, *identity]).encode()).hexdigest()[:32]
    cached = cache_folder() / "exports" / f"{key}.zip"
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):  # it is absent or damaged
        members = read_archive(cached)
        with suppress(OSError):
            cached.touch()  # mark it as lately used, so that tidying keeps it
        return network_in(members, BackboneSpec(**json.loads(members[_SPEC_MEMBER])))
    network = make()
    _store_export(network, cached)
    return network


def _file_at(backbone: str) -> Path | None:
    """Find the file at this path, or the ``model.safetensors`` in the folder at this path."""
    path = Path(backbone).expanduser()
    return next(filter(Path.is_file, (path, path / "model.safetensors")), None)


def _local_file(backbone: str) -> Path | None:
    """Find a backbone's file, or give None for a name. A missing weights file is an error."""
    file = _file_at(backbone)
    if not file and Path(backbone).suffix in _WEIGHTS_SUFFIXES:
        raise OpensetError(f"no weights file {backbone}; check the path")
    return file


def _content_digests(file: Path) -> list[str]:
    """Digest the weights, and the configuration beside them that may name their architecture."""
    digests = []
    for path in filter(Path.is_file, (file, file.with_name("config.json"))):
        try:
            with path.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
        except OSError as error:
            raise OpensetError(f"cannot read {path}: {cause_of(error)}; check it") from error
    return digests


def _store_export(network: Network[BackboneSpec], path: Path) -> None:
    """Write an export to the cache, and delete the oldest ones. A failure is only a warning."""
    spec = json.dumps(network.spec.model_dump()).encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(path, {_SPEC_MEMBER: spec, **network.members()})
    except (OSError, OpensetError):
        warn(f"cannot keep the prepared backbone in {path.parent}; set OPENSET_CACHE elsewhere")
    with suppress(OSError):  # another process may be tidying too
        # The newest come first.
        by_age = sorted(path.parent.iterdir(), key=lambda entry: -entry.stat().st_mtime)
        for old in by_age[_EXPORTS_KEPT:]:
            old.unlink()

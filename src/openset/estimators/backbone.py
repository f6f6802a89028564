"""Making the encoder for a ``backbone`` that is a caller's module or function."""

import sys
from dataclasses import replace
from typing import Any

from openset.base import progress
from openset.base.errors import OpensetError
from openset.encoders.encoder import Encoder
from openset.encoders.own import FunctionEncoder, name_of
from openset.methods.method import fitted
from openset.methods.registry import resolve
from openset.modalities.image.modality import Images
from openset.modalities.registry import modality_of
from openset.model.config import Config
from openset.samples.table import Samples

_SIZE = 224


def own_encoder(backbone: Any, samples: Samples, config: Config) -> tuple[Encoder, Config]:
    """Also give the config, which names the backbone."""
    name = name_of(backbone)
    if not callable(backbone) or isinstance(backbone, type):
        raise OpensetError(
            f"the backbone is a {type(backbone).__name__}; give a name, a weights file, a "
            "torch.nn.Module, or a function from a list of Pillow images to an array"
        )
    if samples.outputs or config.method not in ("auto", "frozen"):
        raise OpensetError(f"{name} encodes whole images; give images, and method auto or frozen")
    if config.tune:
        raise OpensetError(f"{name} cannot be tuned; leave out tune, or the backbone")
    modality_of(samples.sources, Images)
    config, torch = replace(config, backbone=name), sys.modules.get("torch")
    size = config.size or getattr(backbone, "pretrained_cfg", {}).get("input_size", [_SIZE])[-1]
    images = fitted(Images, samples, resolve(config, len(samples.classes)), size)
    if not (torch and isinstance(backbone, torch.nn.Module)):
        resized = bool(config.size) or images.ignored() is not None
        return FunctionEncoder(images, backbone, resized=resized), config
    from openset.encoders.export import export_module

    with progress.task(f"Preparing {name}"):
        return Encoder(images, export_module(backbone, name, size)), config

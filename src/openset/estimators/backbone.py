"""Making an encoder of a ``backbone`` that is a caller's own PyTorch module or function."""

import sys
from dataclasses import replace
from typing import Any, NamedTuple

from openset.base import progress
from openset.base.errors import OpensetError
from openset.encoders.encoder import Encoder
from openset.encoders.own import FunctionEncoder, describe_own_backbone
from openset.methods.method import fit_modality
from openset.methods.registry import resolve
from openset.modalities.image.modality import Images
from openset.modalities.registry import modality_of
from openset.model.config import Config
from openset.samples.table import Samples

# The side of a picture in pixels, if neither the caller nor the module states one.
_DEFAULT_SIZE = 224


class WrappedBackbone(NamedTuple):
    """A caller's backbone, made ready for a fit.

    Attributes
    ----------
    encoder : Encoder
        The encoder that runs the backbone.
    config : Config
        The config of the fit, with a name for the backbone filled in.
    """

    encoder: Encoder
    config: Config


def wrap_backbone(backbone: Any, samples: Samples, config: Config) -> WrappedBackbone:
    """Make the encoder that runs a caller's module or function.

    A module is traced to ONNX, so that the model can be saved. A function is called as it is.

    Parameters
    ----------
    backbone : torch.nn.Module or callable
        A module that takes a batch of normalised images, or a function that takes a list of Pillow
        images. Either gives a row of numbers for each image.
    samples : Samples
        The training images, from which the way to read images is chosen.
    config : Config
        What the caller asked of the fit, without the backbone.

    Returns
    -------
    WrappedBackbone
        The encoder, and the config with a name for the backbone.

    Raises
    ------
    OpensetError
        If the backbone cannot be called, the samples are not images, or the config asks for tuning
        or for a method that needs more than one embedding of the whole image.
    """
    name = describe_own_backbone(backbone)
    if not callable(backbone) or isinstance(backbone, type):
        raise OpensetError(
            f"the backbone is a {type(backbone).__name__}; give a name, a weights file, a "
            "torch.nn.Module, or a function from a list of Pillow images to an array"
        )
    # Samples that have outputs before they are encoded are a table's rows.
    if samples.outputs or config.method not in ("auto", "frozen"):
        raise OpensetError(f"{name} encodes whole images; give images, and method auto or frozen")
    if config.tune:
        raise OpensetError(f"{name} cannot be tuned; leave out tune, or the backbone")
    modality_of(samples.sources, Images)  # refuses samples that are not images
    config = replace(config, backbone=name)
    # If the caller has not imported PyTorch, the backbone cannot be a module.
    torch = sys.modules.get("torch")
    size = config.size or _size_trained_at(backbone)
    images = fit_modality(Images, samples, resolve(config, len(samples.classes)), size)
    if not (torch and isinstance(backbone, torch.nn.Module)):
        # A function gets each picture at its own size, unless a size or a mask was asked for.
        resized = bool(config.size) or images.ignored() is not None
        return WrappedBackbone(FunctionEncoder(images, backbone, resized=resized), config)
    from openset.encoders.export import export_module

    with progress.task(f"Preparing {name}"):
        return WrappedBackbone(Encoder(images, export_module(backbone, name, size)), config)


def _size_trained_at(backbone: Any) -> int:
    """Read the side of a picture from a timm module's ``pretrained_cfg``, if it has one."""
    size: int = getattr(backbone, "pretrained_cfg", {}).get("input_size", [_DEFAULT_SIZE])[-1]
    return size

"""Exporting a PyTorch module as a ``Network``: an ONNX graph, and the weights that it points to.

The graph of a plain vision transformer is written node by node, and any other module is traced. An
exported backbone or tail is checked by running both it and the module on the same input.
"""

import copy
import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import numpy as np
import onnx
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import VisionTransformer
from torch import nn

from openset.base.archive import pack_arrays
from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of
from openset.base.graph_builder import OPSET
from openset.encoders.classifier.classifier import ClassifierSpec
from openset.encoders.networks.assembly import (
    assemble_network,
    point_to_weights,
    transformer_network,
)
from openset.encoders.networks.network import OUTPUT, Network, S
from openset.encoders.networks.specs import OWN, BackboneSpec, Spec, TracedSpec
from openset.encoders.networks.summaries import LEAST_BLOCKS
from openset.encoders.pytorch.embedder import Embedder
from openset.encoders.runners import OnnxRunner

# The features from ONNX Runtime and from PyTorch may differ by this share of their length.
# Rounding alone gives about 1e-6.
TOLERANCE = 1e-3
# The same limit for an int8 graph against the float32 module. DINOv2-small gives about 0.07.
_INT8_TOLERANCE = 0.2
# The names of all the weights that a plain vision transformer may have.
_PLAIN_WEIGHT_NAME = re.compile(
    r"cls_token|pos_embed|(patch_embed\.proj|norm|head)\.(weight|bias)|blocks\.\d+\."
    r"((norm[12]|attn\.(qkv|proj)|mlp\.fc[12])\.(weight|bias)|ls[12]\.gamma)|"
    r"attn_pool\.(latent|(q|kv|proj|norm|mlp\.fc[12])\.(weight|bias))"
)

# The graphs of the tails traced so far, by the ``repr`` of their spec. A tail's graph holds none of
# its weights, so the many tails that a benchmark trains need only one trace.
_tail_graphs: dict[str, bytes] = {}


def export_backbone(backbone: nn.Module, spec: BackboneSpec) -> Network[BackboneSpec]:
    """Export a backbone, together with the normalisation of its pixels.

    Parameters
    ----------
    backbone : torch.nn.Module
        The pretrained network, on the CPU. It is in float32 even if ``spec`` asks for int8.
    spec : BackboneSpec
        What the exported network takes and gives, and in which precision it runs.

    Returns
    -------
    Network
        The network, which takes the bytes of one RGB picture at ``spec.size``.

    Raises
    ------
    OpensetError
        If int8 is asked of anything but a plain vision transformer, if the export fails, or if the
        exported graph and the module disagree.
    """
    module = Embedder(backbone, spec)
    images = np.random.default_rng(0).integers(0, 256, (2, spec.size, spec.size, 3), np.uint8)
    is_plain = _is_plain_transformer(module.backbone, spec)
    is_int8 = spec.precision == "int8"
    if is_int8 and not is_plain:
        raise OpensetError(
            f"only plain vision transformers run in int8, and {spec.name} is not one; "
            "use --set precision=float32"
        )
    try:
        tensors = _tensors_of(module)
        if is_plain:
            heads = module.backbone.blocks[0].attn.num_heads
            network = transformer_network(spec, tensors, heads, module.backbone.norm.eps)
        else:
            network = assemble_network(
                spec, _trace(module, spec, torch.from_numpy(images)), tensors
            )
        tolerance = _INT8_TOLERANCE if is_int8 else TOLERANCE
        return _check_against_module(network, module, images, tolerance)
    except Exception as error:  # the exporter has no common error type
        raise OpensetError(
            f"cannot run {spec.name} at {spec.size} px: {cause_of(error)}; "
            "choose another --backbone or --size"
        ) from error


def export_module(module: nn.Module, name: str, size: int) -> Network[BackboneSpec]:
    """Export a copy of a caller's own module as a backbone.

    Pixels are normalised with the statistics in the module's ``pretrained_cfg``, as timm's networks
    have it, or else with ImageNet's.

    Parameters
    ----------
    module : torch.nn.Module
        It maps floats of shape (n_samples, 3, size, size) to one tensor of features.
    name : str
        What messages and ``openset info`` call the module.
    size : int
        The side of the square pictures that it takes, in pixels.

    Returns
    -------
    Network
        The network. PyTorch cannot rebuild it, so it always runs on the CPU.

    Raises
    ------
    OpensetError
        If the module cannot be traced at this size.
    """
    timm_config = getattr(module, "pretrained_cfg", {})  # timm's networks say what they take
    spec = BackboneSpec(
        name=name,
        architecture=OWN,
        arguments={},
        mean=timm_config.get("mean", IMAGENET_DEFAULT_MEAN),
        std=timm_config.get("std", IMAGENET_DEFAULT_STD),
        size=size,
    )
    try:
        return export_backbone(copy.deepcopy(module).cpu().float(), spec)
    except OpensetError as error:
        raise OpensetError(
            f"cannot use {name}: {_first_cause(error)}; it must map (n, 3, {size}, {size}) floats "
            "to one tensor and never branch on their values, so set size, or pass a function of "
            "pictures instead"
        ) from None  # the exporter's traceback would bury the remedy


def trace_classifier(module: nn.Module, spec: ClassifierSpec) -> onnx.ModelProto:
    """Trace a copy of a caller's PyTorch classifier into an ONNX graph.

    Parameters
    ----------
    module : torch.nn.Module
        It maps pictures of shape (n_samples, n_channels, height, width), or rows of shape
        (n_samples, n_columns), to logits.
    spec : ClassifierSpec
        It gives the shape of one input, and the classifier's name for messages.

    Returns
    -------
    onnx.ModelProto
        The graph with its weights inside, for ``classifier_network`` to adapt.

    Raises
    ------
    OpensetError
        If the module cannot be traced on an input of that shape.
    """
    shape = (spec.shape[2], *spec.shape[:2]) if spec.preprocessing else spec.shape
    try:
        return _trace(copy.deepcopy(module).cpu().float().eval(), spec, torch.zeros(2, *shape))
    except Exception as error:  # noqa: BLE001 - the exporter has no common error type
        raise OpensetError(
            f"cannot use {spec.name}: {_first_cause(error)}; it must map {(2, *shape)} floats to "
            "logits and never branch on their values"
        ) from None


def _first_cause(error: BaseException) -> str:
    """Describe the error that started a chain. The exporter's own says only that it failed."""
    while error.__cause__:
        error = error.__cause__
    return cause_of(error)


def export_tail(module: nn.Module, spec: S, row: Array) -> Network[S]:
    """Export a trained tail.

    Parameters
    ----------
    module : torch.nn.Module
        The tail, on the CPU. It is put into evaluation mode.
    spec : AdaptedSpec, SmallSpec or TracedSpec
        The tail's architecture. A module that openset cannot rebuild has a ``TracedSpec``.
    row : ndarray of shape (n_inputs,)
        One input of the tail, on which it is traced and checked.

    Returns
    -------
    Network
        The tail, for ``Encoder.with_tail``.

    Raises
    ------
    ValueError
        If the exported graph and the module disagree, or their output is not finite.
    """
    weights = pack_arrays(_tensors_of(module.eval()))
    key = repr(spec)
    rows = np.stack([row, row])
    # A TracedSpec does not describe the architecture, so equal specs may need different graphs.
    if key not in _tail_graphs or isinstance(spec, TracedSpec):
        traced = _trace(module, spec, torch.from_numpy(rows))
        _tail_graphs[key] = point_to_weights(traced, spec, weights, least_bytes=0)
    return _check_against_module(Network(spec, _tail_graphs[key], weights), module, rows, TOLERANCE)


def _tensors_of(module: nn.Module) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def _check_against_module(
    network: Network[S], module: nn.Module, inputs: Array, tolerance: float
) -> Network[S]:
    """Return the network if it agrees with the module on the first input, or raise a ValueError."""
    with torch.inference_mode():
        expected = module(torch.from_numpy(inputs)).numpy()[0]
    gap = np.linalg.norm(OnnxRunner(network).run(inputs[:1]) - expected)
    # This is written so that NaN fails too.
    if not gap <= tolerance * np.linalg.norm(expected):
        raise ValueError("ONNX Runtime and PyTorch disagree, or the features are not finite")
    return network


def can_summarise(backbone: Any, spec: BackboneSpec) -> bool:
    """Tell whether a backbone can give summaries of its patches.

    Parameters
    ----------
    backbone : torch.nn.Module
        The pretrained timm network.
    spec : BackboneSpec
        The size that it runs at, and whether it is cut.

    Returns
    -------
    bool
        True for a plain vision transformer with a class token and at least ``LEAST_BLOCKS`` blocks.
    """
    plain = _is_plain_transformer(backbone, spec)
    return plain and backbone.global_pool == "token" and len(backbone.blocks) >= LEAST_BLOCKS


def _is_plain_transformer(backbone: Any, spec: BackboneSpec) -> bool:
    """Tell whether ``transformer_graph`` can write this network's graph, with no tracing."""
    if type(backbone) is not VisionTransformer or spec.cut or spec.architecture == OWN:
        return False
    block: Any = backbone.blocks[0]
    patch_count = (spec.size // backbone.patch_embed.patch_size[0]) ** 2
    return bool(
        all(map(_PLAIN_WEIGHT_NAME.fullmatch, backbone.state_dict()))
        # It pools by a class token with no registers, or by attention as SigLIP does.
        and (backbone.global_pool, backbone.num_prefix_tokens) in (("token", 1), ("map", 0))
        and backbone.pos_embed is not None
        and backbone.pos_embed.shape[1] == backbone.num_prefix_tokens + patch_count
        and type(block.mlp.act) is nn.GELU
        and isinstance(block.norm1, nn.LayerNorm)
        and block.attn.qkv.bias is not None
    )


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hold back the exporter's warnings and logs, and the graph that it prints when it fails."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _trace(module: nn.Module, spec: Spec, example: torch.Tensor) -> onnx.ModelProto:
    """Trace a module with PyTorch's exporter, into a graph that takes batches of any size."""
    with _silence_exporter():
        program = torch.onnx.export(
            module,
            (example,),
            input_names=[spec.input],
            output_names=[OUTPUT],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            opset_version=OPSET,
            optimize=False,  # folded weights could not be shared; ONNX Runtime folds on loading
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, and so the paths of the machine that made the file.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model

"""From a PyTorch module to a Network: an ONNX graph and the weights that it shares."""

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
from openset.encoders.networks.assembly import assembled, sharing, transformer_network
from openset.encoders.networks.network import OUTPUT, Network, S
from openset.encoders.networks.specs import OWN, BackboneSpec, Spec, TracedSpec
from openset.encoders.networks.summaries import LEAST_BLOCKS
from openset.encoders.pytorch.embedder import Embedder
from openset.encoders.runners import OnnxRunner

# The runners' features may differ by this share of their length. Rounding gives about 1e-6.
TOLERANCE = 1e-3
INT8_TOLERANCE = 0.2  # against float32. DINOv2-small gives about 0.07.
_PLAIN = re.compile(
    r"cls_token|pos_embed|(patch_embed\.proj|norm|head)\.(weight|bias)|blocks\.\d+\."
    r"((norm[12]|attn\.(qkv|proj)|mlp\.fc[12])\.(weight|bias)|ls[12]\.gamma)|"
    r"attn_pool\.(latent|(q|kv|proj|norm|mlp\.fc[12])\.(weight|bias))"
)

# A tail's graph holds none of its weights, so the tails of a benchmark are traced only once.
_tail_graphs: dict[str, bytes] = {}


def export_backbone(backbone: nn.Module, spec: BackboneSpec) -> Network[BackboneSpec]:
    """Export a backbone, which is given in float32 whatever precision ``spec`` asks for."""
    module = Embedder(backbone, spec)
    images = np.random.default_rng(0).integers(0, 256, (2, spec.size, spec.size, 3), np.uint8)
    plain, whole_numbers = _is_plain(module.backbone, spec), spec.precision == "int8"
    if whole_numbers and not plain:
        raise OpensetError(
            f"only plain vision transformers run in int8, and {spec.name} is not one; "
            "use --set precision=float32"
        )
    try:
        tensors = _tensors_of(module)
        if plain:
            shape = module.backbone.blocks[0].attn.num_heads, module.backbone.norm.eps
            network = transformer_network(spec, tensors, *shape)
        else:
            network = assembled(spec, _trace(module, spec, torch.from_numpy(images)), tensors)
        return _checked(network, module, images, INT8_TOLERANCE if whole_numbers else TOLERANCE)
    except Exception as error:  # the exporter has no common error type
        raise OpensetError(
            f"cannot run {spec.name} at {spec.size} px: {cause_of(error)}; "
            "choose another --backbone or --size"
        ) from error


def export_module(module: nn.Module, name: str, size: int) -> Network[BackboneSpec]:
    """Export a copy of a caller's module, which takes pictures as ImageNet's networks do."""
    stated = getattr(module, "pretrained_cfg", {})  # timm's networks say what they take
    spec = BackboneSpec(
        name=name,
        architecture=OWN,
        arguments={},
        mean=stated.get("mean", IMAGENET_DEFAULT_MEAN),
        std=stated.get("std", IMAGENET_DEFAULT_STD),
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


def traced_classifier(module: nn.Module, spec: ClassifierSpec) -> onnx.ModelProto:
    """Trace a copy of a caller's classifier, which takes pictures with their channels first."""
    shape = (spec.shape[2], *spec.shape[:2]) if spec.preprocessing else spec.shape
    try:
        return _trace(copy.deepcopy(module).cpu().float().eval(), spec, torch.zeros(2, *shape))
    except Exception as error:  # noqa: BLE001 - the exporter has no common error type
        raise OpensetError(
            f"cannot use {spec.name}: {_first_cause(error)}; it must map {(2, *shape)} floats to "
            "logits and never branch on their values"
        ) from None


def _first_cause(error: BaseException) -> str:
    """Word the error that started a chain. The exporter's own says only that it failed."""
    while error.__cause__:
        error = error.__cause__
    return cause_of(error)


def export_tail(module: nn.Module, spec: S, row: Array) -> Network[S]:
    """Export a trained tail that lies on the CPU. ``row`` is one of its inputs."""
    weights, key, rows = pack_arrays(_tensors_of(module.eval())), repr(spec), np.stack([row, row])
    if key not in _tail_graphs or isinstance(spec, TracedSpec):  # that spec says nothing of it
        _tail_graphs[key] = sharing(_trace(module, spec, torch.from_numpy(rows)), spec, weights, 0)
    return _checked(Network(spec, _tail_graphs[key], weights), module, rows, TOLERANCE)


def _tensors_of(module: nn.Module) -> dict[str, Array]:
    return {name: each.numpy() for name, each in module.state_dict().items()}


def _checked(network: Network[S], module: nn.Module, inputs: Array, share: float) -> Network[S]:
    with torch.inference_mode():
        expected = module(torch.from_numpy(inputs)).numpy()[0]
    gap = np.linalg.norm(OnnxRunner(network).run(inputs[:1]) - expected)
    if not gap <= share * np.linalg.norm(expected):
        raise ValueError("ONNX Runtime and PyTorch disagree, or the features are not finite")
    return network


def can_summarise(backbone: Any, spec: BackboneSpec) -> bool:
    """Tell whether this is a plain transformer with a class token, and with blocks enough."""
    plain = _is_plain(backbone, spec)
    return plain and backbone.global_pool == "token" and len(backbone.blocks) >= LEAST_BLOCKS


def _is_plain(backbone: Any, spec: BackboneSpec) -> bool:
    """Tell whether ``transformer`` can write this network's graph."""
    if type(backbone) is not VisionTransformer or spec.cut or spec.architecture == OWN:
        return False
    block: Any = backbone.blocks[0]
    cells = (spec.size // backbone.patch_embed.patch_size[0]) ** 2
    return bool(
        all(map(_PLAIN.fullmatch, backbone.state_dict()))
        and (backbone.global_pool, backbone.num_prefix_tokens) in (("token", 1), ("map", 0))
        and backbone.pos_embed is not None
        and backbone.pos_embed.shape[1] == backbone.num_prefix_tokens + cells
        and type(block.mlp.act) is nn.GELU
        and isinstance(block.norm1, nn.LayerNorm)
        and block.attn.qkv.bias is not None
    )


@contextmanager
def _silenced() -> Iterator[None]:
    """Hold back the exporter's warnings and logs, and the graph that it prints when it fails."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _trace(module: nn.Module, spec: Spec, example: torch.Tensor) -> onnx.ModelProto:
    with _silenced():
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

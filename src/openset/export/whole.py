"""Resizing, encoder, scorer and threshold as one graph, which takes each image in turn."""

import json
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from openset import __version__
from openset.base.errors import OpensetError
from openset.base.sketch import Sketch
from openset.data.preprocessing import Preprocessing
from openset.encoding.encoder import Encoder
from openset.encoding.network import OUTPUT, Network
from openset.encoding.specs import Spec
from openset.export.resizing import resized
from openset.export.scorers import EXPORTED, unit_length
from openset.model.model import Model

OUTPUTS: dict[str, type] = {"class_index": np.int64, "novelty": np.float32, "p_value": np.float32}

_MOST_BYTES = 2**31 - 2**26  # a protocol buffer holds 2 GiB


def whole_graph(model: Model, rate: float) -> bytes:
    encoder, name = model.encoder, model.description.scorer
    if not (encoder and isinstance(encoder.preprocessing, Preprocessing)):
        raise OpensetError(
            f"only image models can be exported, and this one is for {model.noun}s; "
            "use 'openset serve' or the Python interface"
        )
    if name not in EXPORTED:
        raise OpensetError(
            f"the scorer {name} cannot be exported; fit with --scorer {', '.join(EXPORTED)}"
        )
    g = Sketch()
    results = _each(g, "image", [*OUTPUTS.values()], lambda g, one: _judged(g, one, model, rate))
    for result, output in zip(results, OUTPUTS, strict=True):
        g.call(result, output)
    if sum(len(tensor.raw_data) for tensor in g.constants) > _MOST_BYTES:
        raise OpensetError("the export would pass ONNX's limit of 2 GiB; use a smaller backbone")
    whole = g.model(
        {"image": (np.uint8, ["batch", "height", "width", 3])},
        {output: (kind, ["batch"]) for output, kind in OUTPUTS.items()},
    )
    whole.producer_name, whole.producer_version = "openset", __version__
    notes = {"classes": json.dumps(model.description.classes), "false_alarm": str(rate)}
    onnx.helper.set_model_props(whole, notes)
    content: bytes = whole.SerializeToString()
    return content


def _each(
    g: Sketch, stack: str, kinds: Sequence[type], body: Callable[[Sketch, str], Sequence[str]]
) -> list[str]:
    """What ``body`` gives for each image of ``stack``, stacked."""
    inner = g.inner()
    results = dict(zip(body(inner, image := inner.name()), kinds, strict=True))
    graph = inner.graph({image: (np.uint8, None)}, {k: (v, None) for k, v in results.items()})
    return g.several(len(kinds), "Scan", stack, body=graph, num_scan_inputs=1)


def _judged(g: Sketch, image: str, model: Model, rate: float) -> list[str]:
    assert model.encoder
    features = g.cast(_features(g, image, model.encoder), np.float64)
    if model.description.normalize:
        features = g.cast(g.cast(unit_length(g, features), np.float32), np.float64)
    novelty, label = EXPORTED[model.description.scorer](g, model.scorer, features)
    scores, threshold = model.calibration.scores, model.calibration.threshold(rate)
    at_least = g.ReduceSum(g.cast(g.GreaterOrEqual(scores, novelty), np.float32), keepdims=0)
    return [
        g.Where(g.Greater(novelty, np.float64(threshold)), -1, label),
        g.cast(novelty, np.float32),
        g.Div(g.Add(at_least, 1.0), len(scores) + 1.0),
    ]


def _features(g: Sketch, image: str, encoder: Encoder) -> str:
    preprocessing, trunk = encoder.preprocessing, encoder.trunk
    assert isinstance(preprocessing, Preprocessing)
    size, (columns, rows) = preprocessing.size, preprocessing.tiles
    pixels = resized(g, image, preprocessing)
    if trunk and encoder.gives_patches:
        tiles = g.Transpose(g.Reshape(pixels, [rows, size, columns, size, 3]), perm=[0, 2, 1, 3, 4])
        tiles = g.Reshape(tiles, [-1, 1, size, size, 3])
        (grids,) = _each(g, tiles, [np.float32], lambda g, tile: [_spliced(g, trunk, tile)])
        cells = g.Shape(grids, start=2)
        grids = g.Reshape(grids, g.Concat([rows, columns], cells, axis=0))
        grid = g.Reshape(g.Transpose(grids, perm=[0, 2, 1, 3, 4]), g.Mul(cells, [rows, columns, 1]))
        return g.cast(grid, np.float16)
    features = g.Reshape(pixels, [1, size, size, 3])
    features = _spliced(g, trunk, features) if trunk else features
    features = _spliced(g, encoder.tail, g.Flatten(features)) if encoder.tail else features
    return g.Reshape(features, [-1])


def _spliced(g: Sketch, network: Network[Spec], given: str) -> str:
    """A copy of the network, weights and all, that takes ``given``."""
    prefix = f"{network.spec.member}."
    graph = onnx.compose.add_prefix_graph(onnx.load_from_string(network.graph).graph, prefix)
    for tensor in filter(uses_external_data, graph.initializer):
        place = ExternalDataInfo(tensor)
        tensor.raw_data = bytes(memoryview(network.weights)[place.offset :][: place.length])
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    g.call(given, prefix + network.spec.input)
    g.nodes += graph.node
    g.constants += graph.initializer
    return prefix + OUTPUT

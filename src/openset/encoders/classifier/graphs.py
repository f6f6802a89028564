"""Turning a user's ONNX graph into one that gives logits and last features in a single row."""

from collections.abc import Mapping
from itertools import count

import numpy as np
import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from openset.base.errors import OpensetError, cause_of, counted
from openset.base.graph_builder import GraphBuilder
from openset.encoders.classifier.classifier import LEAST_PROBABILITY, ClassifierSpec
from openset.encoders.networks.assembly import LEAST_SHARED_BYTES, assembled
from openset.encoders.networks.network import OUTPUT, Network
from openset.encoders.runners import OnnxRunner

_OWN = "own."  # before each of the user's names, so that none clashes with ours
_KEEP_THE_VALUES = {"Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "ZipMap"}
_AFTER_LOGITS = {"LogSoftmax", "Sigmoid", "Softmax"}
_LINEAR = {"Gemm", "MatMul"}
_FLOATS = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16}
_LEAST_IR_VERSION = 4  # from which a constant need not be an input too
# A builder numbers its tensors. Our nodes before and after the user's come from separate builders,
# so each starts where the other never reaches.
_FIRST_BEFORE = 10**6
_FIRST_AFTER = -1
_SUM_TOLERANCE = 1e-3  # within which probabilities add up to one, also in half precision

_Makers = Mapping[str, NodeProto]  # the node that makes each tensor


def classifier_network(model: ModelProto, spec: ClassifierSpec) -> Network[ClassifierSpec]:
    """Adapt a graph of one input and of a score for each class, and try it out."""
    try:
        model = onnx.compose.add_prefix(onnx.inliner.inline_local_functions(model), _OWN)
        makers = {name: node for node in model.graph.node for name in node.output}
        scores = _before(_scores_among(model.graph, makers, spec), makers, _KEEP_THE_VALUES)
        logits = _before(scores, makers, _KEEP_THE_VALUES | _AFTER_LOGITS)
        as_given = _tried(_network(model, spec, GraphBuilder(), [logits]))

        g = GraphBuilder(count(_FIRST_AFTER, -1))
        features = _last_features(logits, makers)
        logits = _one_for_each_class(g, g.cast(g.Flatten(logits), np.float32), as_given, spec)
        network = _network(model, spec, g, [logits, features or logits])
        _tried(network)
    except OpensetError:
        raise
    except Exception as error:  # neither ONNX nor its runtime has a common error type
        raise OpensetError(
            f"cannot run {spec.name}: {cause_of(error)}; give a graph of standard operators, with "
            "no loop, that takes a batch of one"
        ) from error
    return network


def _scores_among(graph: GraphProto, makers: _Makers, spec: ClassifierSpec) -> str:
    """Choose the output that has a number for each class, or else the first one of numbers."""
    candidates = [
        output
        for output in graph.output
        if output.type.tensor_type.elem_type in _FLOATS or makers[output.name].op_type == "ZipMap"
    ]
    if not candidates:
        raise OpensetError(f"{spec.name} gives no scores; export it with its logits")
    fitting = [each for each in candidates if _lengths(each)[-1:] == [len(spec.classes)]]
    return str((fitting or candidates)[0].name)


def _before(tensor: str, makers: _Makers, operators: set[str]) -> str:
    """Follow a tensor back through any run of these operators."""
    while tensor in makers and makers[tensor].op_type in operators:
        tensor = makers[tensor].input[0]
    return tensor


def _last_features(logits: str, makers: _Makers) -> str | None:
    """Find the input of the linear layer that gives the logits, if one does."""
    last = makers.get(_before(logits, makers, {"Add"}))
    return last.input[0] if last and last.op_type in _LINEAR else None


def _one_for_each_class(
    g: GraphBuilder, scores: str, tried: np.ndarray, spec: ClassifierSpec
) -> str:
    """Make logits of what may be probabilities, or the single logit of two classes."""
    width = tried.shape[1]
    if width == 1 and len(spec.classes) == 2:
        return g.Concat(g.Sub(scores, scores), scores, axis=1)
    if width != len(spec.classes):
        raise OpensetError(
            f"{spec.name} has {counted(width, 'output')}, and the samples have "
            f"{len(spec.classes)} classes; give samples of each of its classes, and of no other"
        )
    if tried.min() >= 0 and np.allclose(tried.sum(axis=1), 1, atol=_SUM_TOLERANCE):
        return g.Log(g.Max(scores, LEAST_PROBABILITY))
    return scores


def _network(
    model: ModelProto, spec: ClassifierSpec, after: GraphBuilder, results: list[str]
) -> Network[ClassifierSpec]:
    """Put our input before the user's nodes, and join the ``results`` behind those of ``after``."""
    before = GraphBuilder(count(_FIRST_BEFORE))
    _feed(before, model.graph, spec)
    rows = (after.cast(after.Flatten(each), np.float32) for each in results)
    after.call(after.Concat(*rows, axis=1), OUTPUT)
    needed = {OUTPUT}
    g = GraphBuilder()
    for node in reversed([*before.nodes, *model.graph.node, *after.nodes]):
        if needed.intersection(node.output):
            needed.update(node.input)
            g.nodes.insert(0, node)
    constants = (*model.graph.initializer, *after.constants)
    arrays = {each.name: numpy_helper.to_array(each) for each in constants if each.name in needed}
    g.constants += [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = g.graph({spec.input: (np.float64, [1, *spec.shape])}, {OUTPUT: (np.float32, None)})
    version = max(model.ir_version, _LEAST_IR_VERSION)
    whole = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=version)
    large = {name: array for name, array in arrays.items() if array.nbytes >= LEAST_SHARED_BYTES}
    return assembled(spec, whole, large)


def _feed(g: GraphBuilder, graph: GraphProto, spec: ClassifierSpec) -> None:
    """Bring a prepared sample to the type and the layout that the user's graph declares."""
    constants = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    if len(inputs) != 1:
        raise OpensetError(f"{spec.name} has {len(inputs)} inputs; give a graph that has one")
    declared = _lengths(inputs[0])[1:]
    prepared = spec.input
    shape = spec.shape
    has_channels_last = declared[-1:] in ([1], [3]) and declared[0] not in (1, 3)
    if spec.preprocessing and not has_channels_last:
        prepared = g.Transpose(prepared, perm=[0, 3, 1, 2])
        shape = shape[2], shape[0], shape[1]
    pairs = zip(declared, shape, strict=False)
    if declared and (len(declared) != len(shape) or any(a not in (0, b) for a, b in pairs)):
        remedy = "state its preprocessing" if spec.preprocessing else "give it its own columns"
        raise OpensetError(
            f"{spec.name} takes {' x '.join(str(each or 'any') for each in declared)} numbers, "
            f"and would be given {' x '.join(map(str, shape))}; {remedy}"
        )
    g.call(g.Cast(prepared, to=inputs[0].type.tensor_type.elem_type), inputs[0].name)


def _lengths(port: ValueInfoProto) -> list[int]:
    """List a tensor's declared lengths, with 0 for a free one."""
    return [each.dim_value for each in port.type.tensor_type.shape.dim]


def _tried(network: Network[ClassifierSpec]) -> np.ndarray:
    """Run the network on two random samples, which shows that it runs and what it gives."""
    return OnnxRunner(network).run(np.random.default_rng(0).random((2, *network.spec.shape)))

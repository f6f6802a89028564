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
from openset.encoders.networks.assembly import LEAST_SHARED_BYTES, assemble_network
from openset.encoders.networks.network import OUTPUT, Network
from openset.encoders.runners import OnnxRunner

# This is put before each name in the user's graph, so that none clashes with a name of ours.
_USER_PREFIX = "own."
# Operators that change a tensor's shape, type or container, and leave its values as they are.
_VALUE_PRESERVING = {"Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "ZipMap"}
# Operators that turn logits into probabilities, or into their logarithms.
_AFTER_LOGITS = {"LogSoftmax", "Sigmoid", "Softmax"}
_LINEAR = {"Gemm", "MatMul"}
_FLOATS = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16}
# From this version of the ONNX format on, a constant need not be listed as an input too.
_LEAST_IR_VERSION = 4
# A builder numbers its tensors. Our nodes before and after the user's come from separate builders,
# so each starts where the other never reaches.
_FIRST_BEFORE = 10**6
_FIRST_AFTER = -1
# Probabilities add up to one within this tolerance, even in half precision.
_SUM_TOLERANCE = 1e-3

_Producers = Mapping[str, NodeProto]  # the node that makes each tensor


def classifier_network(model: ModelProto, spec: ClassifierSpec) -> Network[ClassifierSpec]:
    """Adapt a user's ONNX classifier to the form that openset runs, and try it out.

    A final softmax or sigmoid is removed, to get at the logits. Probabilities that come about in
    another way, as in a forest, are replaced by their logarithms.

    Parameters
    ----------
    model : onnx.ModelProto
        A graph with one input, and with an output that scores each class. For two classes a single
        logit will do.
    spec : ClassifierSpec
        The classes, and the shape of a prepared sample.

    Returns
    -------
    Network
        It takes one prepared sample, and gives one row: the logits, and then the last features.

    Raises
    ------
    OpensetError
        If the graph's input or output does not fit ``spec``, or if the graph cannot be run.
    """
    try:
        model = onnx.compose.add_prefix(onnx.inliner.inline_local_functions(model), _USER_PREFIX)
        producers = {name: node for node in model.graph.node for name in node.output}
        output = _choose_scores_output(model.graph, producers, spec)
        scores = _trace_back(output, producers, _VALUE_PRESERVING)
        logits = _trace_back(scores, producers, _VALUE_PRESERVING | _AFTER_LOGITS)
        trial_scores = _try_out(_wrap_graph(model, spec, GraphBuilder(), [logits]))

        g = GraphBuilder(count(_FIRST_AFTER, -1))
        features = _last_features(logits, producers)
        logits = _write_logits(g, g.cast(g.Flatten(logits), np.float32), trial_scores, spec)
        network = _wrap_graph(model, spec, g, [logits, features or logits])
        _try_out(network)
    except OpensetError:
        raise
    except Exception as error:  # neither ONNX nor its runtime has a common error type
        raise OpensetError(
            f"cannot run {spec.name}: {cause_of(error)}; give a graph of standard operators, with "
            "no loop, that takes a batch of one"
        ) from error
    return network


def _choose_scores_output(graph: GraphProto, producers: _Producers, spec: ClassifierSpec) -> str:
    """Choose the output that has a number for each class, or else the first that holds scores."""
    candidates = [
        output
        for output in graph.output
        if output.type.tensor_type.elem_type in _FLOATS
        # ZipMap turns a converted scikit-learn model's probabilities into a dictionary.
        or producers[output.name].op_type == "ZipMap"
    ]
    if not candidates:
        raise OpensetError(
            f"{spec.name} gives no score for each class; export it with its logits as an output"
        )
    fitting = [
        candidate
        for candidate in candidates
        if _declared_shape(candidate)[-1:] == [len(spec.classes)]
    ]
    return str((fitting or candidates)[0].name)


def _trace_back(tensor: str, producers: _Producers, operators: set[str]) -> str:
    """Follow a tensor back through any run of these operators, to the tensor that enters it."""
    while tensor in producers and producers[tensor].op_type in operators:
        tensor = producers[tensor].input[0]
    return tensor


def _last_features(logits: str, producers: _Producers) -> str | None:
    """Find the input of the linear layer that gives the logits, if one does."""
    # A linear layer may be written as a product and then an Add of its bias.
    last = producers.get(_trace_back(logits, producers, {"Add"}))
    return last.input[0] if last and last.op_type in _LINEAR else None


def _write_logits(
    g: GraphBuilder, scores: str, trial_scores: np.ndarray, spec: ClassifierSpec
) -> str:
    """Turn the scores into one logit for each class.

    ``trial_scores`` shows whether they are logits already, probabilities, or the single logit of
    two classes.
    """
    width = trial_scores.shape[1]
    if width == 1 and len(spec.classes) == 2:
        # The single logit is the second class's, and the first class gets 0.
        return g.Concat(g.Sub(scores, scores), scores, axis=1)
    if width != len(spec.classes):
        raise OpensetError(
            f"{spec.name} has {counted(width, 'output')}, and the samples have "
            f"{len(spec.classes)} classes; give samples of each of its classes, and of no other"
        )
    if trial_scores.min() >= 0 and np.allclose(trial_scores.sum(axis=1), 1, atol=_SUM_TOLERANCE):
        return g.Log(g.Max(scores, LEAST_PROBABILITY))
    return scores


def _wrap_graph(
    model: ModelProto, spec: ClassifierSpec, after: GraphBuilder, results: list[str]
) -> Network[ClassifierSpec]:
    """Put our input before the user's nodes, and the nodes of ``after`` behind them.

    The tensors named in ``results`` are joined into the one row that the network gives.
    """
    before = GraphBuilder(count(_FIRST_BEFORE))
    _write_input(before, model.graph, spec)
    rows = (after.cast(after.Flatten(each), np.float32) for each in results)
    after.add_alias(after.Concat(*rows, axis=1), OUTPUT)
    # Walk back from the output, and keep only the nodes and the constants that lead to it.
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
    wrapped = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=version)
    large = {name: array for name, array in arrays.items() if array.nbytes >= LEAST_SHARED_BYTES}
    return assemble_network(spec, wrapped, large)


def _write_input(g: GraphBuilder, graph: GraphProto, spec: ClassifierSpec) -> None:
    """Bring a prepared sample to the type and the layout that the user's graph declares."""
    constants = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    if len(inputs) != 1:
        raise OpensetError(f"{spec.name} has {len(inputs)} inputs; give a graph that has one")
    declared = _declared_shape(inputs[0])[1:]
    prepared = spec.input
    shape = spec.shape
    # Pictures go in with their channels first, unless the declared shape shows otherwise.
    has_channels_last = declared[-1:] in ([1], [3]) and declared[0] not in (1, 3)
    if spec.preprocessing and not has_channels_last:
        prepared = g.Transpose(prepared, perm=[0, 3, 1, 2])
        shape = shape[2], shape[0], shape[1]
    if declared and not _shape_fits(declared, shape):
        if spec.preprocessing:
            remedy = "state the size and the colours that it takes with --preprocess"
        else:
            remedy = "give it the columns that it was trained on"
        raise OpensetError(
            f"{spec.name} takes {' x '.join(str(each or 'any') for each in declared)} numbers, "
            f"and would be given {' x '.join(map(str, shape))}; {remedy}"
        )
    g.add_alias(g.Cast(prepared, to=inputs[0].type.tensor_type.elem_type), inputs[0].name)


def _shape_fits(declared: list[int], shape: tuple[int, ...]) -> bool:
    """Tell whether a shape matches a declared one, in which 0 allows any length."""
    if len(declared) != len(shape):
        return False
    return all(wanted in (0, length) for wanted, length in zip(declared, shape, strict=True))


def _declared_shape(port: ValueInfoProto) -> list[int]:
    """List a tensor's declared lengths, with 0 for an axis that may have any length."""
    return [each.dim_value for each in port.type.tensor_type.shape.dim]


def _try_out(network: Network[ClassifierSpec]) -> np.ndarray:
    """Run the network on two random samples, which shows that it runs and what it gives."""
    return OnnxRunner(network).run(np.random.default_rng(0).random((2, *network.spec.shape)))

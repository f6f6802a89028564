"""Writing an ONNX graph as a sequence of Python calls, one for each operator.

``onnx`` is imported on first use, so that a scorer can hold its ONNX form and still start quickly.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from openset.base.arrays import Array

if TYPE_CHECKING:
    import onnx

OPSET = 20
_IR_VERSION = 10

# An operator's input: the name of a tensor, or else a constant. A Python float becomes float32,
# and Python integers become int64.
Operand = str | Array | np.generic | float | Sequence[int]
# The inputs or the outputs of a graph: each tensor's NumPy type and shape, by its name. In a shape,
# a string names a length that may vary. None leaves the whole shape open.
Ports = Mapping[str, tuple[type, Sequence[int | str] | None]]


class GraphBuilder:
    """An ONNX graph that is being written. By convention a builder is named ``g``.

    Every ONNX operator is a method. ``g.MatMul(x, weights)`` adds a node, and returns the name of
    its output. Positional arguments are the operator's inputs: a string names a tensor, and any
    other value is stored as a constant. Keyword arguments are the operator's attributes.

    Parameters
    ----------
    numbers : iterator of int, optional
        The numbers from which tensors get their names. A subgraph shares them with the graph
        around it, so that no name is used twice. By default they count from 0.

    Attributes
    ----------
    nodes : list of onnx.NodeProto
        The operators so far, in order.
    constants : list of onnx.TensorProto
        The arrays that the graph stores.
    opsets : dict of str to int
        The version of each domain of operators. The standard domain's name is empty.

    Examples
    --------
    >>> g = GraphBuilder()
    >>> g.add_alias(g.Relu(g.Add("x", 1.0)), "y")
    >>> model = g.model({"x": (np.float32, ["n"])}, {"y": (np.float32, ["n"])})
    >>> [node.op_type for node in model.graph.node]
    ['Add', 'Relu', 'Identity']
    """

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        from onnx import helper, numpy_helper

        self._helper = helper
        self._tensor_of = numpy_helper.from_array
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        # The second domain holds ONNX Runtime's own operators, which 8-bit networks use.
        self.opsets = {"": OPSET, "com.microsoft": 1}
        self._numbers = numbers or count()

    def map_samples(
        self,
        stack: str,
        kind: type,
        kinds: Sequence[type],
        body: Callable[["GraphBuilder", str], Sequence[str]],
    ) -> list[str]:
        """Run a subgraph on each sample of a batch, with ONNX's Scan operator.

        Parameters
        ----------
        stack : str
            The tensor that holds the samples along its first axis.
        kind : type
            Its NumPy type.
        kinds : sequence of type
            The NumPy type of each result of ``body``.
        body : callable
            Writes the subgraph. It takes the subgraph's builder and the name of one sample, and
            returns the names of that sample's results.

        Returns
        -------
        list of str
            For each result, the tensor that stacks it for all the samples.
        """
        inner = GraphBuilder(self._numbers)  # its names must differ from those around it
        inner.opsets = self.opsets
        sample = inner.name()
        results = zip(body(inner, sample), kinds, strict=True)
        outputs = {result: (result_kind, None) for result, result_kind in results}
        graph = inner.graph({sample: (kind, None)}, outputs)
        return self.multi_output(len(kinds), "Scan", stack, body=graph, num_scan_inputs=1)

    def double(self, array: Array) -> str:
        """Store an array in its own type, and cast it to double precision when the graph runs.

        Parameters
        ----------
        array : ndarray
            The values. In float32 they take half the room that a float64 constant would.

        Returns
        -------
        str
            The name of the float64 tensor.
        """
        return self.cast(self.constant(array), np.float64)

    def sum(self, x: str) -> str:
        """Sum a tensor along its last axis.

        Parameters
        ----------
        x : str
            The name of a tensor of shape (..., n).

        Returns
        -------
        str
            The name of the sums, of shape (...).
        """
        return self.ReduceSum(x, [-1], keepdims=0)

    def mean(self, x: str) -> str:
        """Average a tensor along its last axis.

        Parameters
        ----------
        x : str
            The name of a tensor of shape (..., n).

        Returns
        -------
        str
            The name of the means, of shape (...).
        """
        return self.ReduceMean(x, [-1], keepdims=0)

    def max(self, x: str) -> str:
        """Find the largest value in a whole tensor.

        Parameters
        ----------
        x : str
            The name of a tensor of any shape.

        Returns
        -------
        str
            The name of a scalar.
        """
        return self.ReduceMax(x, keepdims=0)

    def argmax(self, x: str) -> str:
        """Find the index of the largest value in a vector.

        Parameters
        ----------
        x : str
            The name of a tensor of shape (n,).

        Returns
        -------
        str
            The name of an int64 scalar.
        """
        # TopK gives the largest value, and then its index.
        return self.Squeeze(self.multi_output(2, "TopK", x, [1])[1])

    def vector(self, *scalars: str) -> str:
        """Join scalars into a vector.

        Parameters
        ----------
        *scalars : str
            The names of tensors of one type, each of which holds one value.

        Returns
        -------
        str
            The name of the vector, which has the values in the order given.
        """
        return self.Concat(*(self.Reshape(scalar, [1]) for scalar in scalars), axis=0)

    def unit_length(self, x: str) -> str:
        """Divide a vector by its Euclidean length. A vector of zeros stays as it is.

        Parameters
        ----------
        x : str
            The name of a float64 tensor of shape (n,).

        Returns
        -------
        str
            The name of the scaled vector.
        """
        return self.Div(x, self.Max(self.Sqrt(self.sum(self.Mul(x, x))), np.float64(1e-300)))

    def name(self) -> str:
        """Make up a name for a new tensor.

        Returns
        -------
        str
            A name such as "t7", which this builder has not given before.
        """
        return f"t{next(self._numbers)}"

    def __getattr__(self, operator: str) -> Callable[..., str]:
        """Treat any other attribute as the name of an ONNX operator that has one output."""
        return lambda *inputs, **attributes: self.multi_output(1, operator, *inputs, **attributes)[
            0
        ]

    def multi_output(
        self, output_count: int, operator: str, *inputs: Operand, **attributes: Any
    ) -> list[str]:
        """Add an operator that has several outputs, such as TopK or Split.

        Parameters
        ----------
        output_count : int
            How many outputs it has.
        operator : str
            Its name in ONNX.
        *inputs : str, ndarray, number or sequence of int
            Its inputs. A string names a tensor, and anything else is stored as a constant.
        **attributes
            Its attributes, such as ``axis``.

        Returns
        -------
        list of str
            The names of the outputs, in the operator's order.
        """
        outputs = [self.name() for _ in range(output_count)]
        names = [
            operand if isinstance(operand, str) else self.constant(operand) for operand in inputs
        ]
        self.nodes.append(self._helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def constant(self, value: Operand, name: str | None = None) -> str:
        """Store a value in the graph.

        Parameters
        ----------
        value : ndarray, number or sequence of int
            The value. A Python float is stored as float32, and NumPy values keep their type.
        name : str, optional
            The tensor's name. By default one is made up.

        Returns
        -------
        str
            The tensor's name.
        """
        array = np.asarray(value, np.float32 if type(value) is float else None, order="C")
        self.constants.append(self._tensor_of(array, name or self.name()))
        return self.constants[-1].name

    def cast(self, tensor: str, kind: type) -> str:
        """Convert a tensor to another type.

        Parameters
        ----------
        tensor : str
            The tensor's name.
        kind : type
            The NumPy type to convert it to.

        Returns
        -------
        str
            The name of the converted tensor.
        """
        return self.Cast(tensor, to=self._onnx_type(kind))

    def add_alias(self, tensor: str, name: str) -> None:
        """Give a tensor a second name, as when it is to be an output of the graph.

        Parameters
        ----------
        tensor : str
            The name that it has.
        name : str
            The new name, which no other tensor may have.
        """
        self.nodes.append(self._helper.make_node("Identity", [tensor], [name]))

    def graph(self, inputs: Ports, outputs: Ports) -> "onnx.GraphProto":
        """Collect the nodes and constants so far into a graph, which may serve as a subgraph.

        Parameters
        ----------
        inputs : mapping of str to (type, shape)
            The NumPy type and the shape of each input, by its name. See ``Ports``.
        outputs : mapping of str to (type, shape)
            The same for each output.

        Returns
        -------
        onnx.GraphProto
            The graph, without the versions that a file needs.
        """
        return self._helper.make_graph(
            self.nodes, self.name(), self._describe(inputs), self._describe(outputs), self.constants
        )

    def model(self, inputs: Ports, outputs: Ports) -> "onnx.ModelProto":
        """Collect the nodes and constants so far into a model that can be saved or run.

        Parameters
        ----------
        inputs : mapping of str to (type, shape)
            The NumPy type and the shape of each input, by its name. See ``Ports``.
        outputs : mapping of str to (type, shape)
            The same for each output.

        Returns
        -------
        onnx.ModelProto
            The graph, with the versions of its format and its operators.
        """
        opsets = [
            self._helper.make_opsetid(domain, version) for domain, version in self.opsets.items()
        ]
        graph = self.graph(inputs, outputs)
        return self._helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _describe(self, ports: Ports) -> list["onnx.ValueInfoProto"]:
        """Declare the name, type and shape of a graph's inputs or outputs in ONNX's form."""
        return [
            self._helper.make_tensor_value_info(name, self._onnx_type(kind), shape)
            for name, (kind, shape) in ports.items()
        ]

    def _onnx_type(self, kind: type) -> int:
        return int(self._helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

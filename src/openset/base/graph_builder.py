"""Writing an ONNX graph as a row of calls: ``g.MatMul(x, weights)`` names its result.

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

# A tensor's name, or else a constant. Python's own numbers become float32 and int64.
Operand = str | Array | np.generic | float | Sequence[int]
# Each tensor's type, and its shape with a name for each free length.
Ports = Mapping[str, tuple[type, Sequence[int | str] | None]]


class GraphBuilder:
    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        from onnx import helper, numpy_helper

        self._helper, self._tensor_of = helper, numpy_helper.from_array
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.opsets = {"": OPSET, "com.microsoft": 1}  # the version of each domain of operators
        self._numbers = numbers or count()

    def each(
        self,
        stack: str,
        kind: type,
        kinds: Sequence[type],
        body: Callable[["GraphBuilder", str], Sequence[str]],
    ) -> list[str]:
        """Stack what ``body`` gives, in these types, for each sample of ``stack``."""
        inner = GraphBuilder(self._numbers)  # its names must differ from those around it
        inner.opsets = self.opsets
        results = dict(zip(body(inner, sample := inner.name()), kinds, strict=True))
        graph = inner.graph({sample: (kind, None)}, {k: (v, None) for k, v in results.items()})
        return self.several(len(kinds), "Scan", stack, body=graph, num_scan_inputs=1)

    def double(self, array: Array) -> str:
        """Store an array as it is, and use it in double precision."""
        return self.cast(self.constant(array), np.float64)

    def sum(self, x: str) -> str:
        return self.ReduceSum(x, [-1], keepdims=0)

    def mean(self, x: str) -> str:
        return self.ReduceMean(x, [-1], keepdims=0)

    def max(self, x: str) -> str:
        return self.ReduceMax(x, keepdims=0)

    def argmax(self, x: str) -> str:
        return self.Squeeze(self.several(2, "TopK", x, [1])[1])

    def vector(self, *scalars: str) -> str:
        return self.Concat(*(self.Reshape(each, [1]) for each in scalars), axis=0)

    def unit_length(self, x: str) -> str:
        return self.Div(x, self.Max(self.Sqrt(self.sum(self.Mul(x, x))), np.float64(1e-300)))

    def name(self) -> str:
        return f"t{next(self._numbers)}"

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return lambda *inputs, **attributes: self.several(1, operator, *inputs, **attributes)[0]

    def several(self, results: int, operator: str, *inputs: Operand, **given: Any) -> list[str]:
        outputs = [self.name() for _ in range(results)]
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(self._helper.make_node(operator, names, outputs, **given))
        return outputs

    def constant(self, value: Operand, name: str | None = None) -> str:
        array = np.asarray(value, np.float32 if type(value) is float else None, order="C")
        self.constants.append(self._tensor_of(array, name or self.name()))
        return self.constants[-1].name

    def cast(self, tensor: str, kind: type) -> str:
        return self.Cast(tensor, to=self._element(kind))

    def call(self, tensor: str, name: str) -> None:
        self.nodes.append(self._helper.make_node("Identity", [tensor], [name]))

    def graph(self, inputs: Ports, outputs: Ports) -> "onnx.GraphProto":
        describe = self._helper.make_tensor_value_info
        ports = (
            [describe(name, self._element(kind), shape) for name, (kind, shape) in each.items()]
            for each in (inputs, outputs)
        )
        return self._helper.make_graph(
            self.nodes, self.name(), next(ports), next(ports), self.constants
        )

    def model(self, inputs: Ports, outputs: Ports) -> "onnx.ModelProto":
        opsets = [self._helper.make_opsetid(*each) for each in self.opsets.items()]
        graph = self.graph(inputs, outputs)
        return self._helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _element(self, kind: type) -> int:
        return int(self._helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

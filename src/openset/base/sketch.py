"""Writing an ONNX graph as a row of calls: ``sketch.MatMul(x, weights)`` names its result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from openset.base.arrays import Array

OPSET = 20
_IR_VERSION = 10

# A tensor's name, or else a constant. Python's own numbers become float32 and int64.
Operand = str | Array | np.generic | float | Sequence[int]
# Each tensor's type, and its shape with a name for each free length.
Ports = Mapping[str, tuple[type, Sequence[int | str] | None]]


class Sketch:
    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._numbers = numbers or count()

    def inner(self) -> "Sketch":
        """For the body of a loop, whose names must differ from those around it."""
        return Sketch(self._numbers)

    def name(self) -> str:
        return f"t{next(self._numbers)}"

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return lambda *inputs, **attributes: self.several(1, operator, *inputs, **attributes)[0]

    def several(self, results: int, operator: str, *inputs: Operand, **given: Any) -> list[str]:
        outputs = [self.name() for _ in range(results)]
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, **given))
        return outputs

    def constant(self, value: Operand, name: str | None = None) -> str:
        array = np.asarray(value, np.float32 if type(value) is float else None, order="C")
        self.constants.append(numpy_helper.from_array(array, name or self.name()))
        return self.constants[-1].name

    def cast(self, tensor: str, kind: type) -> str:
        return self.Cast(tensor, to=_element(kind))

    def call(self, tensor: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor], [name]))

    def graph(self, inputs: Ports, outputs: Ports) -> onnx.GraphProto:
        ports = (
            [helper.make_tensor_value_info(k, _element(t), shape) for k, (t, shape) in each.items()]
            for each in (inputs, outputs)
        )
        return helper.make_graph(self.nodes, self.name(), next(ports), next(ports), self.constants)

    def model(self, inputs: Ports, outputs: Ports) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
        graph = self.graph(inputs, outputs)
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _element(kind: type) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

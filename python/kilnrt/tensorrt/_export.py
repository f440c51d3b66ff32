"""Writes a network, with the script's changes, as an ONNX model."""

from collections.abc import Iterable

import numpy as np

from .._messages import Error
from ._layers import AddedLayer, ITensor
from ._network import INetworkDefinition
from ._subset import refuse
from ._types import DataType, nptype

_ONNX_TYPE_CODES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "bfloat16": 16,
}


def type_name(tensor: ITensor) -> str:
    return tensor._facts()[0] if tensor._dtype is None else np.dtype(nptype(tensor._dtype)).name


class Export:
    """`content` is the file. `ranges` has the dynamic ranges that were set, under the file's names."""

    def __init__(self, network: INetworkDefinition) -> None:
        if network._model is None or not network._outputs:
            raise Error("Network must have at least one output", "look at the parser's errors: did it read the model?")
        self._model = network._model.copy()
        tensors = list(network._tensors.values())
        self._taken = {name for tensor in tensors for name in (tensor._key, tensor.name)}
        for layer in network._layers:
            if isinstance(layer, AddedLayer):
                self._append(layer)
        inner_names = self._inner_names(tensors, network._inputs + network._outputs)
        self._model.rename({tensor._key: name for tensor, name in inner_names.items() if name != tensor._key})
        for tensor in network._inputs:
            self._model.declare_input(inner_names[tensor], tensor.name, type_name(tensor), tensor._shape)
            if inner_names[tensor] != tensor.name:
                self._cast(tensor.name, inner_names[tensor], tensor._facts()[0], first=True)
        for tensor in network._outputs:
            if inner_names[tensor] != tensor.name and not tensor._is_input:
                self._cast(inner_names[tensor], tensor.name, type_name(tensor), first=False)
        self._model.declare_outputs([tensor.name for tensor in network._outputs])
        self.content = self._model.serialize()
        self.ranges = {inner_names[each]: max(map(abs, each._range)) for each in tensors if each._range is not None}

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _inner_names(self, tensors: Iterable[ITensor], ports: list[ITensor]) -> dict[ITensor, str]:
        """Only inputs and outputs take the script's names. One whose type was changed leaves its name to a Cast."""
        port_names = {tensor.name for tensor in ports}
        if len(port_names) < len(set(ports)):
            raise Error(f"inputs and outputs must differ in name, and are {[tensor.name for tensor in ports]}")
        names = {}
        for tensor in tensors:
            if not (tensor._is_input or tensor._is_output):
                names[tensor] = self._unused(tensor._key) if tensor._key in port_names else tensor._key
            elif type_name(tensor) == tensor._facts()[0]:
                names[tensor] = tensor.name
            elif tensor._dtype == DataType.INT8:
                refuse("quantized inputs and outputs")
            else:
                names[tensor] = self._unused(tensor.name)
        return names

    def _cast(self, source: str, result: str, dtype: str, *, first: bool) -> None:
        self._model.insert_node(first, "Cast", f"{result} cast", [source], [result], {"to": _ONNX_TYPE_CODES[dtype]})

    def _append(self, layer: AddedLayer) -> None:
        nodes = layer._nodes(self._model.opset())
        operands = [tensor._key for tensor in layer._operands]
        for node in nodes:
            for values in node.constants:
                operands.append(name := self._unused(layer._key))
                self._model.insert_node(False, "Constant", name, [], [name], {"value": np.array(values, np.int64)})
            results = [tensor._key for tensor in layer._outputs] if node is nodes[-1] else [self._unused(layer._key)]
            self._model.insert_node(False, node.op, layer.name, operands, results, node.attributes)
            operands = results

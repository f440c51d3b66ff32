"""A network is a parsed ONNX model, and the script's changes to it."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from .. import _core
from ._layers import AddedLayer, Facts, IElementWiseLayer, ILayer, IShuffleLayer, ISliceLayer, ITensor
from ._plugins import IPluginV2, IPluginV2Layer
from ._subset import Object, refuse
from ._types import DataType, Dims, ElementWiseOperation, LayerType, NetworkDefinitionCreationFlag

_Layer = TypeVar("_Layer", bound=AddedLayer)

_ELEMENTWISE_OPERATORS = dict(zip(ElementWiseOperation, ["Add", "Mul", "Max", "Min", "Sub", "Div"], strict=True))


class INetworkDefinition(Object):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = False

    def __init__(self, flags: int) -> None:
        self._flags = flags
        self._model: _core.Model | None = None
        self._tensors: dict[str, ITensor] = {}
        self._layers: list[ILayer] = []
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []
        self._added: list[AddedLayer] = []

    def _adopt(self, model: _core.Model) -> None:
        if self._model is not None:
            refuse("parsing two models into one network")
        self._model = model
        self._inputs = [self._tensor(name) for name in model.inputs()]
        for tensor in self._inputs:
            tensor._is_input = True
        for name, kind, reads, writes in model.layers():
            operands = [self._tensor(key) if key else None for key in reads]
            self._layers.append(ILayer(LayerType(kind), name, operands, [self._tensor(key) for key in writes]))
        for name in model.outputs():
            self.mark_output(self._tensor(name))

    def _tensor(self, key: str) -> ITensor:
        if key not in self._tensors:
            self._tensors[key] = ITensor(key, functools.partial(self._facts_of, key))
        return self._tensors[key]

    def _facts_of(self, key: str) -> Facts:
        assert self._model is not None
        code, shape = self._model.facts(
            key, {each._key: each._shape for each in self._inputs if each._shape is not None}
        )
        return DataType(code), None if shape is None else tuple(shape)

    def _description(self) -> dict[str, object]:
        opset = self._model.opset() if self._model else 0
        return {
            "model": self._model,
            "flags": self._flags,
            "inputs": [tensor._port() for tensor in self._inputs],
            "outputs": [tensor._port() for tensor in self._outputs],
            "added": [node for layer in self._added for node in layer._onnx_nodes(opset)],
            "ranges": {key: max(map(abs, each._range)) for key, each in self._tensors.items() if each._range},
            "precisions": {layer._key: int(layer.precision) for layer in self._layers if layer.precision_is_set},
        }

    @property
    def flags(self) -> int:
        return self._flags

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self._flags >> flag & 1)

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def get_input(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < len(self._inputs) else None

    def get_output(self, index: int) -> ITensor | None:
        return self._outputs[index] if 0 <= index < len(self._outputs) else None

    def get_layer(self, index: int) -> ILayer | None:
        return self._layers[index] if 0 <= index < len(self._layers) else None

    def __getitem__(self, index: int) -> ILayer:
        return self._layers[index]

    def __iter__(self) -> Iterator[ILayer]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def __bool__(self) -> bool:
        return True

    def mark_output(self, tensor: ITensor) -> None:
        if not tensor._is_output:
            self._outputs.append(tensor)
        tensor._is_output = True

    def unmark_output(self, tensor: ITensor) -> None:
        if tensor._is_output:
            self._outputs.remove(tensor)
        tensor._is_output = False

    def _new_name(self, kind: str) -> str:
        return f"(Unnamed Layer* {len(self._layers)}) [{kind}]"

    def _add(self, layer: _Layer) -> _Layer:
        self._layers.append(layer)
        self._added.append(layer)
        self._tensors |= {tensor._key: tensor for tensor in layer._outputs}
        return layer

    def add_slice(
        self, input: ITensor, start: Iterable[int], shape: Iterable[int], stride: Iterable[int]
    ) -> ISliceLayer:
        layer = ISliceLayer(LayerType.SLICE, "Slice", self._new_name("Slice"), [input])
        layer.start, layer.shape, layer.stride = Dims(start), Dims(shape), Dims(stride)
        return self._add(layer)

    def add_elementwise(self, input1: ITensor, input2: ITensor, op: ElementWiseOperation) -> IElementWiseLayer:
        return self._add(
            IElementWiseLayer(
                LayerType.ELEMENTWISE, _ELEMENTWISE_OPERATORS[op], self._new_name("ElementWise"), [input1, input2]
            )
        )

    def add_shuffle(self, input: ITensor) -> IShuffleLayer:
        return self._add(IShuffleLayer(LayerType.SHUFFLE, "Transpose", self._new_name("Shuffle"), [input]))

    def add_plugin_v2(self, inputs: Sequence[ITensor], plugin: IPluginV2) -> IPluginV2Layer:
        return self._add(IPluginV2Layer(self._new_name("PluginV2"), inputs, plugin))

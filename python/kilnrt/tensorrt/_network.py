"""A network is a parsed ONNX model, and the script's changes to it."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from .. import _core
from .._messages import Error
from ._layers import AddedLayer, Facts, IElementWiseLayer, ILayer, IShuffleLayer, ISliceLayer, ITensor
from ._plugins import IPluginV2, IPluginV2Layer
from ._subset import Object, refuse
from ._types import Dims, ElementWiseOperation, NetworkDefinitionCreationFlag

_Layer = TypeVar("_Layer", bound=AddedLayer)

_ELEMENTWISE_OPERATORS = dict(zip(ElementWiseOperation, ["Add", "Mul", "Max", "Min", "Sub", "Div"], strict=True))


def _declared(ports: list[tuple[str, str, list[int] | None]]) -> dict[str, Facts]:
    return {name: (dtype, None if shape is None else tuple(shape)) for name, dtype, shape in ports}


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
        self._inferences: dict[object, dict[str, Facts]] = {}

    def _adopt(self, model: _core.Model) -> None:
        if self._model is not None:
            refuse("parsing two models into one network")
        inputs, outputs = _declared(model.inputs()), _declared(model.outputs())
        self._model, self._declared_inputs, self._declared_outputs = model, inputs, outputs
        self._inputs = [self._tensor(name) for name in inputs]
        for tensor in self._inputs:
            tensor._is_input = True
        for op, name, reads, writes in model.nodes():
            operands = [self._tensor(key) if key else None for key in reads]
            self._layers.append(ILayer(op, name, operands, [self._tensor(key) for key in writes if key]))
        for name in outputs:
            self.mark_output(self._tensor(name))

    def _tensor(self, key: str) -> ITensor:
        if key not in self._tensors:
            self._tensors[key] = ITensor(key, functools.partial(self._facts_of, key))
        return self._tensors[key]

    def _facts_of(self, key: str) -> Facts:
        if key in self._declared_inputs:
            return self._declared_inputs[key]
        shapes = tuple(tensor._shape for tensor in self._inputs)
        if shapes not in self._inferences:
            self._inferences[shapes] = self._infer_shapes()
        return self._inferences[shapes].get(key) or self._declared_outputs.get(key, ("float32", None))

    def _infer_shapes(self) -> dict[str, Facts]:
        """A size is dynamic where it differs between two imports, at different values of the inputs' dynamic sizes."""
        assert self._model is not None
        model = self._model.copy()
        for tensor in self._inputs:
            model.declare_input(tensor._key, tensor._key, tensor._facts()[0], tensor._shape)
        try:
            first = model.infer_shapes(1)[0]
            second = model.infer_shapes(2)[0] if any(-1 in tensor.shape for tensor in self._inputs) else first
        except Error:
            return {}  # the build will say why
        return {
            key: (dtype, tuple(a if a == b else -1 for a, b in zip(shape, second[key][1], strict=True)))
            for key, (dtype, shape) in first.items()
            if key in second and len(shape) == len(second[key][1])
        }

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
        self._tensors |= {tensor._key: tensor for tensor in layer._outputs}
        return layer

    def add_slice(
        self, input: ITensor, start: Iterable[int], shape: Iterable[int], stride: Iterable[int]
    ) -> ISliceLayer:
        layer = ISliceLayer("Slice", self._new_name("Slice"), [input])
        layer.start, layer.shape, layer.stride = Dims(start), Dims(shape), Dims(stride)
        return self._add(layer)

    def add_elementwise(self, input1: ITensor, input2: ITensor, op: ElementWiseOperation) -> IElementWiseLayer:
        return self._add(IElementWiseLayer(_ELEMENTWISE_OPERATORS[op], self._new_name("ElementWise"), [input1, input2]))

    def add_shuffle(self, input: ITensor) -> IShuffleLayer:
        return self._add(IShuffleLayer("Transpose", self._new_name("Shuffle"), [input]))

    def add_plugin_v2(self, inputs: Sequence[ITensor], plugin: IPluginV2) -> IPluginV2Layer:
        return self._add(IPluginV2Layer(self._new_name("PluginV2"), inputs, plugin))

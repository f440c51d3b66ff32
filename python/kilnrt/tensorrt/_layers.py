"""The tensors and layers of a network. A layer is one ONNX node."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Shape
from .._messages import Error
from ._subset import Object, refuse
from ._types import DataType, Dims, LayerType, TensorLocation

# The element type, and the shape with -1 where it is dynamic, or None for an unknown rank.
Facts = tuple[DataType, Shape | None]


class ITensor(Object):
    name = ""
    allowed_formats = 1
    is_shape_tensor = False
    is_execution_tensor = True
    location = TensorLocation.DEVICE

    def __init__(self, name: str, facts: Callable[[], Facts]) -> None:
        self.name = self._key = name  # the key is its name in the ONNX graph, whatever the script calls it
        self._facts = facts
        self._dtype: DataType | None = None
        self._shape: Shape | None = None
        self._range: tuple[float, float] | None = None
        self._is_input = self._is_output = False

    def _port(self) -> tuple[str, str, int | None, Shape | None, int]:
        return (
            self._key,
            self.name,
            None if self._dtype is None else int(self._dtype),
            self._shape,
            self.allowed_formats,
        )

    @property
    def is_network_input(self) -> bool:
        return self._is_input

    @property
    def is_network_output(self) -> bool:
        return self._is_output

    @property
    def dtype(self) -> DataType:
        return self._facts()[0] if self._dtype is None else self._dtype

    @dtype.setter
    def dtype(self, value: DataType) -> None:
        self._dtype = DataType(value)

    @property
    def shape(self) -> Dims:
        return Dims((self._facts()[1] or ()) if self._shape is None else self._shape)

    @shape.setter
    def shape(self, value: Iterable[int]) -> None:
        if not self._is_input:
            refuse("setting the shape of a tensor that is no input")
        self._shape = tuple(Dims(value))

    @property
    def dynamic_range(self) -> tuple[float, float] | None:
        return self._range

    @dynamic_range.setter
    def dynamic_range(self, value: Sequence[float]) -> None:
        if not self.set_dynamic_range(*value):
            raise ValueError(f'the dynamic range of "{self.name}" cannot be {tuple(value)}')

    def set_dynamic_range(self, min: float, max: float) -> bool:
        is_valid = bool(np.isfinite([min, max]).all() and min <= max)
        if is_valid:
            self._range = float(min), float(max)
        return is_valid

    def reset_dynamic_range(self) -> None:
        self._range = None


@dataclass
class Node:
    """A node to add to the ONNX graph. `constants` become its last inputs."""

    op: str
    attributes: dict[str, object] = field(default_factory=dict)
    constants: Sequence[Sequence[int]] = ()


class ILayer(Object):
    name = ""

    def __init__(
        self, kind: LayerType, name: str, inputs: Sequence[ITensor | None], outputs: Sequence[ITensor]
    ) -> None:
        self.name = self._key = name
        self._kind = kind
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}

    def __setattr__(self, name: str, value: object) -> None:
        # Scripts cast a layer to its kind's class that way. A parsed one has no attributes to show or to change.
        if name != "__class__":
            super().__setattr__(name, value)

    @property
    def type(self) -> LayerType:
        return self._kind

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < len(self._inputs) else None

    def get_output(self, index: int) -> ITensor | None:
        return self._outputs[index] if 0 <= index < len(self._outputs) else None

    @property
    def precision(self) -> DataType:
        return DataType.FLOAT if self._precision is None else self._precision

    @precision.setter
    def precision(self, value: DataType) -> None:
        self._precision = DataType(value)

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def set_output_type(self, index: int, dtype: DataType) -> None:
        """Has no effect on the build: Kiln chooses the types between layers."""
        self._output_types[index] = DataType(dtype)

    def output_type_is_set(self, index: int) -> bool:
        return index in self._output_types

    def reset_output_type(self, index: int) -> None:
        self._output_types.pop(index, None)

    def get_output_type(self, index: int) -> DataType:
        return self._output_types.get(index, self._outputs[index].dtype)


class IConvolutionLayer(ILayer):
    pass


class IDeconvolutionLayer(ILayer):
    pass


class IPoolingLayer(ILayer):
    pass


class IResizeLayer(ILayer):
    pass


class AddedLayer(ILayer):
    """A layer that the script added to the parsed model."""

    def __init__(self, kind: LayerType, op: str, name: str, inputs: Sequence[ITensor], output_count: int = 1) -> None:
        def output(index: int) -> ITensor:
            return ITensor(f"{name}_output{index or ''}", lambda: self._output_facts(index))

        super().__init__(kind, name, inputs, [output(index) for index in range(output_count)])
        self._op, self._operands = op, list(inputs)

    def _output_facts(self, index: int) -> Facts:
        return self._operands[0]._facts()[0], self._output_shape()

    def _output_shape(self) -> Shape:
        raise NotImplementedError

    def _nodes(self, opset: int) -> list[Node]:
        """A chain: the first takes the layer's inputs, and the last gives its outputs."""
        raise NotImplementedError

    def _onnx_nodes(self, opset: int) -> Iterator[tuple[str, str, list[str], list[str], dict[str, object]]]:
        nodes = self._nodes(opset)
        operands = [tensor._key for tensor in self._operands]
        for step, node in enumerate(nodes):
            for values in node.constants:
                operands.append(name := f"{self._key} constant {step}.{len(operands)}")
                yield "Constant", name, [], [name], {"value": np.array(values, np.int64)}
            results = [tensor._key for tensor in self._outputs] if node is nodes[-1] else [f"{self._key} step {step}"]
            yield node.op, self._key, operands, results, node.attributes
            operands = list(results)


class ISliceLayer(AddedLayer):
    start = shape = stride = Dims()

    def _output_shape(self) -> Shape:
        return tuple(self.shape)

    def _nodes(self, opset: int) -> list[Node]:
        sizes = self._operands[0].shape
        if not len(self.start) == len(self.shape) == len(self.stride) == len(sizes):
            raise Error(f"{self.name}: start, shape and stride must each have the input's {len(sizes)} dimensions")
        starts, steps, ends = list(self.start), list(self.stride), []
        for start, count, step, size in zip(starts, self.shape, steps, sizes, strict=True):
            last = start + max(count - 1, 0) * step
            if step == 0 or min(start, last) < 0 or 0 <= size <= max(start, last):
                raise Error(f"{self.name}: the slice does not lie within its input, which has the shape {sizes}")
            end = start + count * step
            # ONNX clamps an end that lies beyond the axis, but counts one of -1 from the back.
            ends.append(end if count >= 0 and end >= 0 else (1 << 62) * (1 if step > 0 else -1))
        if opset >= 10:
            return [Node("Slice", constants=[starts, ends, range(len(starts)), steps])]
        if set(steps) != {1}:
            refuse("add_slice with a stride in a model below opset 10")
        return [Node("Slice", {"starts": starts, "ends": ends})]


class IElementWiseLayer(AddedLayer):
    def _output_shape(self) -> Shape:
        left, right = (tensor.shape for tensor in self._operands)
        return tuple(b if a == 1 or (a < 0 and b > 1) else a for a, b in zip(left, right, strict=True))

    def _nodes(self, opset: int) -> list[Node]:
        return [Node(self._op)]


class IShuffleLayer(AddedLayer):
    first_transpose: Sequence[int] | None = None
    reshape_dims: Sequence[int] | None = None
    second_transpose: Sequence[int] | None = None

    def _output_shape(self) -> Shape:
        shape = tuple(self._operands[0].shape)
        if self.first_transpose is not None:
            shape = tuple(shape[axis] for axis in self.first_transpose)
        if self.reshape_dims is not None:
            sizes = [size or shape[axis] for axis, size in enumerate(self.reshape_dims)]
            rest = -1 if -1 in shape else int(np.prod(shape) // abs(np.prod(sizes)))
            shape = tuple(rest if size < 0 else size for size in sizes)
        return shape if self.second_transpose is None else tuple(shape[axis] for axis in self.second_transpose)

    def _nodes(self, opset: int) -> list[Node]:
        def transpose(order: Sequence[int] | None) -> list[Node]:
            return [] if order is None else [Node("Transpose", {"perm": list(order)})]

        reshape = [] if self.reshape_dims is None else [Node("Reshape", constants=[self.reshape_dims])]
        return transpose(self.first_transpose) + reshape + transpose(self.second_transpose) or [Node("Identity")]

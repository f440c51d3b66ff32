"""The tensors and layers of a network. A layer is one ONNX node."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Shape
from .._messages import Error
from ._subset import Object, refuse
from ._types import DataType, Dims, LayerType, data_type_of

# NumPy's name for the element type, and the shape with -1 where it is dynamic, or None for an unknown rank.
Facts = tuple[str, Shape | None]

_OPERATORS = {
    LayerType.ACTIVATION: "Relu LeakyRelu Sigmoid Tanh Elu Selu Softsign Softplus Clip HardSigmoid HardSwish Mish Gelu",
    LayerType.CAST: "Cast CastLike",
    LayerType.CONCATENATION: "Concat",
    LayerType.CONSTANT: "Constant",
    LayerType.CONVOLUTION: "Conv",
    LayerType.DECONVOLUTION: "ConvTranspose",
    LayerType.DEQUANTIZE: "DequantizeLinear",
    LayerType.ELEMENTWISE: "Add Sub Mul Div Pow Max Min Sum Mean Mod And Or Xor Equal Greater Less",
    LayerType.FILL: "Range ConstantOfShape",
    LayerType.GATHER: "Gather GatherElements GatherND",
    LayerType.IDENTITY: "Identity Dropout",
    LayerType.MATRIX_MULTIPLY: "MatMul Gemm",
    LayerType.PARAMETRIC_RELU: "PRelu",
    LayerType.POOLING: "MaxPool AveragePool",
    LayerType.QUANTIZE: "QuantizeLinear",
    LayerType.REDUCE: "ReduceMax ReduceMin ReduceMean ReduceSum ReduceProd GlobalAveragePool GlobalMaxPool",
    LayerType.RESIZE: "Resize Upsample",
    LayerType.SCALE: "BatchNormalization",
    LayerType.SCATTER: "ScatterND ScatterElements",
    LayerType.SELECT: "Where",
    LayerType.SHAPE: "Shape",
    LayerType.SHUFFLE: "Reshape Transpose Flatten Squeeze Unsqueeze DepthToSpace SpaceToDepth",
    LayerType.SLICE: "Slice Split Pad Expand Tile",
    LayerType.SOFTMAX: "Softmax LogSoftmax",
    LayerType.TOPK: "TopK ArgMax ArgMin",
    LayerType.UNARY: "Exp Log Sqrt Reciprocal Abs Neg Sin Cos Ceil Floor Erf Not Sign Round",
}
_LAYER_TYPES = {op: kind for kind, ops in _OPERATORS.items() for op in ops.split()}


class ITensor(Object):
    name = ""

    def __init__(self, name: str, facts: Callable[[], Facts]) -> None:
        self.name = self._key = name  # the key is its name in the ONNX graph, whatever the script calls it
        self._facts = facts
        self._dtype: DataType | None = None
        self._shape: Shape | None = None
        self._range: tuple[float, float] | None = None
        self._is_input = self._is_output = False

    @property
    def is_network_input(self) -> bool:
        return self._is_input

    @property
    def is_network_output(self) -> bool:
        return self._is_output

    @property
    def dtype(self) -> DataType:
        return data_type_of(self._facts()[0]) if self._dtype is None else self._dtype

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

    def __init__(self, op: str, name: str, inputs: Sequence[ITensor | None], outputs: Sequence[ITensor]) -> None:
        self.name = self._key = name
        self._op = op
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}

    @property
    def type(self) -> LayerType:
        return _LAYER_TYPES.get(self._op, LayerType.PLUGIN_V2)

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

    def get_output_type(self, index: int) -> DataType:
        return self._output_types.get(index, self._outputs[index].dtype)


class AddedLayer(ILayer):
    """A layer that the script added to the parsed model."""

    def __init__(self, op: str, name: str, inputs: Sequence[ITensor], output_count: int = 1) -> None:
        def output(index: int) -> ITensor:
            return ITensor(f"{name}_output{index or ''}", lambda: self._output_facts(index))

        super().__init__(op, name, inputs, [output(index) for index in range(output_count)])
        self._operands = list(inputs)

    def _output_facts(self, index: int) -> Facts:
        return self._operands[0]._facts()[0], self._output_shape()

    def _output_shape(self) -> Shape:
        raise NotImplementedError

    def _nodes(self, opset: int) -> list[Node]:
        """A chain: the first takes the layer's inputs, and the last gives its outputs."""
        raise NotImplementedError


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

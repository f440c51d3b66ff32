"""Engines, and the contexts that run them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._arrays import Array, Shape, Stream, dense, numpy_type, stream_handle
from ._options import FilePath


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. `shape` has -1 where the size varies; only inputs have the other three shapes."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    min_shape: Shape
    opt_shape: Shape
    max_shape: Shape


@dataclass(frozen=True)
class LayerInfo:
    name: str
    op: str
    precision: str
    tactic: str
    flops: int
    bytes: int


def _tensor_infos(ports: list[tuple[Any, ...]]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, numpy_type(dtype), *map(tuple, shapes)) for name, dtype, *shapes in ports)


def _in_order(arrays: Sequence[Array] | Mapping[str, Array], ports: Sequence[TensorInfo], kind: str) -> list[Array]:
    if isinstance(arrays, list | tuple):
        return list(arrays)
    if not isinstance(arrays, Mapping):
        raise TypeError(f"the {kind} must be a list or a dictionary of arrays, and are {type(arrays).__name__}")
    names = [port.name for port in ports]
    if arrays.keys() != set(names):
        raise TypeError(f"the {kind} are {names}, and those given are {list(arrays)}")
    return [arrays[name] for name in names]


class Engine:
    """A built model, from `build` or `load`. Any thread may use it, and it pickles."""

    def __init__(self, core: _core.Engine) -> None:
        if not isinstance(core, _core.Engine):
            raise TypeError("an Engine comes from kilnrt.build() or kilnrt.load()")
        self._core = core
        self._idle_contexts: list[Context] = []
        self.device = core.device()
        self.precision = core.precision()
        self.inputs = _tensor_infos(core.inputs())
        self.outputs = _tensor_infos(core.outputs())
        self.metadata = core.metadata()

    def run(self, *inputs: Array, stream: Stream = None) -> list[Array]:
        """As `Context.run`, in a context that no other thread is using."""
        try:
            context = self._idle_contexts.pop()
        except IndexError:
            context = Context(self)
        try:
            return context.run(*inputs, stream=stream)
        finally:
            self._idle_contexts.append(context)

    def save(self, path: FilePath) -> None:
        """Replaces the file whole or not at all."""
        self._core.save(os.fspath(path))

    def serialize(self) -> bytes:
        return self._core.serialize()

    def layers(self) -> list[LayerInfo]:
        """At the shapes that the engine was tuned for."""
        return [LayerInfo(*fields) for fields in self._core.layers()]

    def ranges(self) -> dict[str, float]:
        """The INT8 range of each tensor that was calibrated or given one."""
        return self._core.ranges()

    def __getstate__(self) -> bytes:
        return self.serialize()

    def __setstate__(self, state: bytes) -> None:
        Engine.__init__(self, _core.load(state, {}))

    def __repr__(self) -> str:
        inputs = ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in self.inputs)
        return f"<kilnrt.Engine {self.precision} on {self.device} ({inputs})>"


class Context:
    """The working memory for one inference at a time. Contexts of one engine run at once and share its weights."""

    def __init__(self, engine: Engine) -> None:
        self._core = _core.Context(core_of(engine))
        # No reference to the Engine object: with a cycle, its GPU memory would wait for the garbage collector.
        self._inputs, self._outputs = engine.inputs, engine.outputs

    def run(self, *inputs: Array, stream: Stream = None) -> list[Array]:
        """Runs on arrays in the order of `Engine.inputs`, or on one dictionary of them, and returns when it is done.

        Host arrays give NumPy arrays. Tensors on the engine's GPU are read in place, after the work that makes them,
        and give a `DeviceArray` each.
        """
        arrays: Sequence[Array] = inputs
        if len(inputs) == 1 and type(inputs[0]) is not np.ndarray and isinstance(inputs[0], Mapping):
            arrays = _in_order(inputs[0], self._inputs, "inputs")
        handle = stream_handle(stream)
        return self._core.run([dense(array, handle) for array in arrays], handle)

    def prepare(self, *shapes: Sequence[int]) -> list[Shape]:
        """Plans for these input shapes ahead of use, and returns the output shapes: -1 where the data decides."""
        return [tuple(shape) for shape in self._core.prepare(shapes)]

    def output_bounds(self) -> list[Shape]:
        """The largest shape of each output at the prepared shapes, which its array for `enqueue` must have."""
        return [tuple(shape) for shape in self._core.output_bounds()]

    def output_shapes(self) -> list[Shape]:
        """The shapes that the last `enqueue` gave, once its stream has ended. Each output is dense at its shape."""
        return [tuple(shape) for shape in self._core.output_shapes()]

    def enqueue(
        self,
        inputs: Sequence[Array] | Mapping[str, Array],
        outputs: Sequence[Array] | Mapping[str, Array],
        stream: Stream = None,
    ) -> None:
        """Runs on the caller's dense arrays on the engine's device.

        A GPU engine queues the work on `stream` and returns: it waits for no other stream, and keeps no array alive.
        """
        self._core.enqueue(
            _in_order(inputs, self._inputs, "inputs"),
            _in_order(outputs, self._outputs, "outputs"),
            stream_handle(stream),
        )

    def time(self, runs: int) -> list[float]:
        """The milliseconds of each inference at the prepared shapes, on random input that is already on the device."""
        return self._core.time(runs)


def core_of(engine: Engine) -> _core.Engine:
    if not isinstance(engine, Engine):
        raise TypeError(f"expected an Engine from kilnrt.build() or kilnrt.load(), and got {type(engine).__name__}")
    return engine._core

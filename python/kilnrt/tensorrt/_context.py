"""Running an engine."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import _core
from .._arrays import stream_handle as handle_of
from .._messages import Error
from ._callbacks import IOutputAllocator, IProfiler
from ._logger import forgiving, logged
from ._subset import Object, removed_in_10
from ._types import Dims, ProfilingVerbosity

if TYPE_CHECKING:
    from ._runtime import ICudaEngine


def tensor_index(engine: _core.CudaEngine, key: int | str) -> int:
    """`key` is a binding, or the name of a tensor or of a binding."""
    if not isinstance(key, str):
        return engine.tensor_of_binding(key)
    if key.endswith("]") and key in (bindings := engine.binding_names()):
        return engine.tensor_of_binding(bindings.index(key))
    return engine.index_of(key)


def _event_handle(event: Any) -> int:
    return int(getattr(event, "handle", event) or 0)


@removed_in_10("set_binding_shape get_binding_shape get_strides execute execute_async execute_async_v2")
class IExecutionContext(Object):
    name = ""
    profiler: IProfiler | None = None
    enqueue_emits_profile = True
    all_shape_inputs_specified = True
    # These have no effect.
    debug_sync = False
    device_memory = persistent_cache_limit = 0
    nvtx_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY

    def __init__(self, engine: "ICudaEngine") -> None:
        self._owner, self._logger = engine, engine._logger
        self._core = _core.ExecutionContext(engine._core)
        self._index = functools.partial(tensor_index, engine._core)
        self._allocators: dict[int, tuple[IOutputAllocator | None, Mapping[str, object] | None]] = {}
        self._consumed = 0

    @property
    def engine(self) -> "ICudaEngine":
        return self._owner

    @property
    def active_optimization_profile(self) -> int:
        return self._core.profile()

    @active_optimization_profile.setter
    def active_optimization_profile(self, index: int) -> None:
        self._core.set_profile(index)

    @logged(False)
    def set_optimization_profile_async(self, profile_index: int, stream_handle: Any) -> bool:
        self._core.set_profile(profile_index)
        return True

    def infer_shapes(self) -> list[str]:
        """The inputs whose shapes are yet to be set."""
        return self._core.unspecified_inputs()

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    @logged(False)
    def set_input_shape(self, name: int | str, shape: Iterable[int]) -> bool:
        tensor = self._index(name) if isinstance(name, str) else self._core.tensor_of_binding(name)
        self._core.set_input_shape(tensor, list(Dims(shape)))
        return True

    @logged(None)
    def get_tensor_shape(self, name: int | str) -> Dims:
        return Dims(self._core.shape(self._index(name)))

    @logged(None)
    def get_tensor_strides(self, name: int | str) -> Dims:
        return Dims(self._core.strides(self._index(name)))

    @logged(-1)
    def get_max_output_size(self, name: str) -> int:
        return self._core.max_output_size(self._index(name))

    def set_binding_shape(self, binding: int, shape: Iterable[int]) -> bool:
        return self.set_input_shape(binding, shape)

    def get_binding_shape(self, binding: int) -> Dims | None:
        return self.get_tensor_shape(binding)

    def get_strides(self, binding: int) -> Dims | None:
        return self.get_tensor_strides(binding)

    @logged(False)
    def set_tensor_address(self, name: str, memory: Any) -> bool:
        self._core.set_address(self._index(name), int(memory or 0))
        return True

    @logged(0)
    def get_tensor_address(self, name: str) -> int:
        return self._core.address(self._index(name))

    @logged(False)
    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        tensor, calls = self._index(name), None
        if output_allocator is not None:
            reallocate = forgiving(self._logger, output_allocator.reallocate_output_async)
            notify = forgiving(self._logger, output_allocator.notify_shape)
            calls = {
                "reallocate": lambda *request: int(reallocate(name, *request) or 0),
                "notify_shape": lambda shape: notify(name, Dims(shape)),
            }
        self._core.set_allocator(tensor, calls)
        self._allocators[tensor] = output_allocator, calls
        return True

    @logged(None)
    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(self._index(name), (None, None))[0]

    def set_input_consumed_event(self, event: Any) -> bool:
        self._consumed = _event_handle(event)
        return True

    def get_input_consumed_event(self) -> int:
        return self._consumed

    def update_device_memory_size_for_shapes(self) -> int:
        return self._owner.device_memory_size

    def set_device_memory(self, memory: Any, size: int) -> None:
        """Has no effect."""

    @logged(False)
    def report_to_profiler(self) -> bool:
        if self.profiler is None:
            raise Error("the context has no profiler", "set context.profiler first")
        for layer, milliseconds in self._core.layer_times():
            forgiving(self._logger, self.profiler.report_layer_time)(layer, milliseconds)
        return True

    def _finish(self, *, waited: bool) -> bool:
        return self.profiler is None or not (waited or self.enqueue_emits_profile) or self.report_to_profiler()

    @logged(False)
    def _run(self, bindings: Sequence[Any], stream: int | None, consumed: Any = None) -> bool:
        self._core.run_bindings([int(address or 0) for address in bindings], stream, _event_handle(consumed))
        return self._finish(waited=stream is None)

    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        return self._run(bindings, None)

    def execute_async_v2(self, bindings: Sequence[Any], stream_handle: Any, input_consumed: Any = None) -> bool:
        return self._run(bindings, handle_of(stream_handle), input_consumed)

    @logged(False)
    def execute_async_v3(self, stream_handle: Any) -> bool:
        self._core.enqueue(handle_of(stream_handle), self._consumed)
        return self._finish(waited=False)

    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        """The batch is the first size of each shape, so `batch_size` has no effect."""
        return self.execute_v2(bindings)

    def execute_async(
        self, batch_size: int = 1, bindings: Sequence[Any] = (), stream_handle: Any = 0, input_consumed: Any = None
    ) -> bool:
        return self.execute_async_v2(bindings, stream_handle, input_consumed)

"""Loading engines, and what they tell: by binding index as before TensorRT 10, and by name as from 8.5 on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _core
from ._callbacks import IStreamReader
from ._context import IExecutionContext, tensor_index
from ._logger import ILogger, logged
from ._plugins import IPluginRegistry
from ._subset import Object, release, removed_in_10
from ._types import (
    DataType,
    Dims,
    EngineCapability,
    ExecutionContextAllocationStrategy,
    LayerInformationFormat,
    ProfilingVerbosity,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)


class IHostMemory(bytes, Object):
    @property
    def nbytes(self) -> int:
        return len(self)


class Runtime(Object):
    num_DLA_cores = 0
    # These have no effect.
    DLA_core = -1
    max_threads = 1
    engine_host_code_allowed = False

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def get_plugin_registry(self) -> IPluginRegistry:
        return IPluginRegistry(self._logger)

    @logged(None)
    def deserialize_cuda_engine(self, serialized_engine: Any) -> "ICudaEngine":
        if isinstance(serialized_engine, IStreamReader):
            content = b"".join(iter(lambda: bytes(serialized_engine.read(1 << 24)), b""))
        else:
            content = (
                serialized_engine if isinstance(serialized_engine, bytes) else bytes(memoryview(serialized_engine))
            )
        return ICudaEngine(_core.CudaEngine.deserialize(content, release()), self._logger)


class _IoTensor(NamedTuple):
    name: str
    dtype: int
    shape: list[int]
    is_input: bool
    format: int
    vectorized_axis: int
    components: int
    format_description: str


@removed_in_10(
    "num_bindings max_batch_size get_binding_name get_binding_index get_binding_dtype get_binding_shape "
    "get_binding_format get_binding_vectorized_dim get_binding_components_per_element get_binding_bytes_per_component "
    "binding_is_input get_location is_shape_binding is_execution_binding"
)
class ICudaEngine(Object):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = refittable = False
    max_batch_size = 1
    num_aux_streams = 0
    engine_capability = EngineCapability.STANDARD
    profiling_verbosity = ProfilingVerbosity.DETAILED

    def __init__(self, core: _core.CudaEngine, logger: ILogger) -> None:
        self._core, self._logger = core, logger
        self._tensors = [_IoTensor(*row) for row in core.tensors()]
        self._bindings = core.binding_names()

    def _tensor(self, key: int | str) -> _IoTensor:
        return self._tensors[tensor_index(self._core, key)]

    def __len__(self) -> int:
        return len(self._bindings)

    def __iter__(self) -> Iterator[str]:
        return iter(self._bindings)

    def __getitem__(self, key: int | str) -> int | str:
        if isinstance(key, str):
            return self._bindings.index(key) if key in self._bindings else -1
        return self._bindings[key]

    @property
    def num_io_tensors(self) -> int:
        return len(self._tensors)

    @property
    def num_layers(self) -> int:
        return len(self._core.engine().layers())

    @property
    def num_optimization_profiles(self) -> int:
        return self._core.profile_count()

    @property
    def device_memory_size(self) -> int:
        return self._core.memory()

    def get_device_memory_size_for_profile(self, profile_index: int) -> int:
        return self.device_memory_size

    device_memory_size_v2 = device_memory_size
    get_device_memory_size_for_profile_v2 = get_device_memory_size_for_profile

    @logged(None)
    def get_tensor_name(self, index: int) -> str:
        return self._tensor(index).name

    @logged(None)
    def get_tensor_dtype(self, name: int | str) -> DataType:
        return DataType(self._tensor(name).dtype)

    @logged(None)
    def get_tensor_shape(self, name: int | str) -> Dims:
        return Dims(self._tensor(name).shape)

    @logged(TensorIOMode.NONE)
    def get_tensor_mode(self, name: int | str) -> TensorIOMode:
        return TensorIOMode.INPUT if self._tensor(name).is_input else TensorIOMode.OUTPUT

    @logged(None)
    def get_tensor_profile_shape(self, name: int | str, profile_index: int) -> list[Dims]:
        return [Dims(shape) for shape in self._core.profile_shapes(tensor_index(self._core, name), profile_index)]

    @logged(None)
    def get_tensor_format(self, name: int | str, profile_index: int = 0) -> TensorFormat:
        return TensorFormat(self._tensor(name).format)

    @logged(None)
    def get_tensor_format_desc(self, name: int | str, profile_index: int = 0) -> str:
        return self._tensor(name).format_description

    @logged(-1)
    def get_tensor_vectorized_dim(self, name: int | str, profile_index: int = 0) -> int:
        return self._tensor(name).vectorized_axis

    @logged(-1)
    def get_tensor_components_per_element(self, name: int | str, profile_index: int = 0) -> int:
        return self._tensor(name).components

    @logged(0)
    def get_tensor_bytes_per_component(self, name: int | str, profile_index: int = 0) -> int:
        return DataType(self._tensor(name).dtype).itemsize

    def get_tensor_location(self, name: int | str) -> TensorLocation:
        return TensorLocation.DEVICE

    def is_shape_inference_io(self, name: int | str) -> bool:
        return False

    get_binding_dtype = get_tensor_dtype
    get_binding_shape = get_tensor_shape
    get_binding_format = get_tensor_format
    get_binding_vectorized_dim = get_tensor_vectorized_dim
    get_binding_components_per_element = get_tensor_components_per_element
    get_binding_bytes_per_component = get_tensor_bytes_per_component
    get_location = get_tensor_location
    is_shape_binding = is_shape_inference_io

    @property
    def num_bindings(self) -> int:
        return len(self._bindings)

    @logged(None)
    def get_binding_name(self, index: int) -> str:
        self._core.tensor_of_binding(index)
        return self._bindings[index]

    def get_binding_index(self, name: str) -> int:
        return int(self[name])

    def binding_is_input(self, index: int | str) -> bool:
        return self.get_tensor_mode(index) == TensorIOMode.INPUT

    def is_execution_binding(self, binding: int) -> bool:
        return True

    def get_profile_shape(self, profile_index: Any, binding: Any) -> list[Dims] | None:
        if isinstance(profile_index, str):  # as YOLOv5 calls it, also in release 10
            return self.get_tensor_profile_shape(profile_index, binding)
        return self.get_tensor_profile_shape(binding, profile_index)

    @logged(None)
    def serialize(self) -> IHostMemory:
        return IHostMemory(self._core.engine().serialize())

    @logged(None)
    def create_execution_context(self, strategy: ExecutionContextAllocationStrategy | None = None) -> IExecutionContext:
        """Under any strategy, a context has memory of its own."""
        return IExecutionContext(self)

    create_execution_context_without_device_memory = create_execution_context

    def create_engine_inspector(self) -> "EngineInspector":
        return EngineInspector(self)


class EngineInspector(Object):
    execution_context: IExecutionContext | None = None

    def __init__(self, engine: ICudaEngine) -> None:
        self._core, self._logger = engine._core, engine._logger

    @logged(None)
    def _information(self, layer: int | None, form: LayerInformationFormat) -> str:
        context = self.execution_context._core if self.execution_context else None
        return self._core.information(context, layer, form == LayerInformationFormat.JSON)

    def get_layer_information(self, layer_index: int, format: LayerInformationFormat) -> str | None:
        return self._information(layer_index, format)

    def get_engine_information(self, format: LayerInformationFormat) -> str | None:
        return self._information(None, format)

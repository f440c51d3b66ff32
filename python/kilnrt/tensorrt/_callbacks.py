"""What scripts subclass to be called during a build or an inference."""

from typing import Any

from ._types import Dims


class IProgressMonitor:
    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        pass

    def step_complete(self, phase_name: str, step: int) -> bool:
        """False ends the build."""
        return True

    def phase_finish(self, phase_name: str) -> None:
        pass


class IStreamReader:
    def read(self, size: int) -> bytes:
        raise NotImplementedError("a subclass of IStreamReader must define read()")


class IOutputAllocator:
    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> Any:
        """The address of `size` bytes or more."""
        raise NotImplementedError("a subclass of IOutputAllocator must define reallocate_output()")

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> Any:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass


class IProfiler:
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError("a subclass of IProfiler must define report_layer_time()")


class Profiler(IProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")

"""Kiln as an execution provider of ONNX Runtime 1.23 and later."""

import threading
from pathlib import Path

import onnxruntime

from . import _core

NAME = "KilnExecutionProvider"
_registering = threading.Lock()


def library_path() -> str:
    """The plugin library, for `onnxruntime.register_execution_provider_library`."""
    return str(Path(_core.__file__).parent / "providers" / "libonnxruntime_kiln.so")


def _devices() -> list["onnxruntime.OrtEpDevice"]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def register() -> None:
    """Lets sessions name the provider in `providers`, from ONNX Runtime 1.26 on. Further calls do nothing."""
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 23):
        raise RuntimeError(f"Kiln needs ONNX Runtime 1.23 or later, and this is {onnxruntime.__version__}")
    with _registering:
        if not _devices():
            onnxruntime.register_execution_provider_library(NAME, library_path())


def add_to(session_options: onnxruntime.SessionOptions, **options: object) -> onnxruntime.SessionOptions:
    """Registers the provider, and adds it with its options. Make the session without `providers`, which would win."""
    register()
    device = str(options.get("device", f"cuda:{options.get('device_id', 0)}"))
    gpu = None if device == "cpu" else device.partition(":")[2] or "0"
    devices = _devices()
    chosen = next((each for each in devices if each.ep_metadata.get("cuda_device_id") == gpu), devices[-1])
    session_options.add_provider_for_devices([chosen], {key: str(value) for key, value in options.items()})
    return session_options

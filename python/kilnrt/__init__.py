"""Kiln builds fast inference engines from ONNX models, and runs them on an NVIDIA GPU or a CPU."""

from . import _core
from ._arrays import DeviceArray
from ._building import build, load
from ._detector import Classes, Classifier, Detections, Detector, Mask
from ._doctor import Finding, FixReport, doctor, fix
from ._engine import Context, Engine, LayerInfo, TensorInfo
from ._messages import Error
from ._options import Nms, Traits
from ._pipeline import FrameResult, Pipeline, SourceStatus
from ._plugins import load_plugin
from ._tracker import Tracker, Tracking

__version__: str = _core.version

__all__ = [
    "Classes",
    "Classifier",
    "Context",
    "Detections",
    "Detector",
    "DeviceArray",
    "Engine",
    "Error",
    "Finding",
    "FixReport",
    "FrameResult",
    "LayerInfo",
    "Mask",
    "Nms",
    "Pipeline",
    "SourceStatus",
    "TensorInfo",
    "Tracker",
    "Tracking",
    "Traits",
    "build",
    "doctor",
    "fix",
    "load",
    "load_plugin",
]

# Pickles and tracebacks name the public module, so that the private ones are free to change.
for _name in __all__:
    globals()[_name].__module__ = __name__

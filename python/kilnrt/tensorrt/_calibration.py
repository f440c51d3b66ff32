"""Calibrators, which scripts subclass. Each gets Kiln's best method, whichever algorithm it names."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from .. import _core
from .._arrays import Shape
from .._messages import Error
from ._logger import ILogger, Severity
from ._types import CalibrationAlgoType


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        """Has no effect, as with any ONNX model in TensorRT: a batch has the calibration profile's opt shapes."""
        return 1

    def get_batch(self, names: list[str]) -> list[int] | None:
        """The device address of each input, or None after the last batch."""
        return None

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class Calibration:
    """One build's calls to a calibrator."""

    def __init__(self, calibrator: IInt8Calibrator, logger: ILogger) -> None:
        self._calibrator, self._logger = calibrator, logger

    def _call(self, callback: Callable[..., Any], *arguments: object) -> Any:
        """TensorRT prints an exception and goes on, and some scripts end their batches with one."""
        try:
            return callback(*arguments)
        except Exception:
            self._logger.log(Severity.ERROR, f"the calibrator raised an exception:\n{traceback.format_exc()}")
            return None

    def cached_ranges(self) -> dict[str, float]:
        cache = self._call(self._calibrator.read_calibration_cache)
        content = b"" if cache is None else cache.encode() if isinstance(cache, str) else bytes(memoryview(cache))
        try:
            return _core.parse_ranges(content) if content else {}
        except Error as error:
            self._logger.log(Severity.WARNING, f"the calibration cache goes unused: {error}")
            return {}

    def batches(self, inputs: Mapping[str, tuple[str, Shape]]) -> Iterator[list[NDArray[Any]]]:
        """`inputs` has the type and shape of each."""
        gpu = _core.current_gpu()
        count = 0
        while addresses := self._call(self._calibrator.get_batch, list(inputs)):
            if len(addresses) != len(inputs):
                raise Error(f"get_batch() gave {len(addresses)} addresses for the inputs {list(inputs)}")
            pairs = zip(addresses, inputs.values(), strict=True)
            yield [_core.read_address(int(address), dtype, shape, gpu) for address, (dtype, shape) in pairs]
            count += 1
        self._logger.log(Severity.INFO, f"calibrated by least squared error on the {count} batches of get_batch()")

    def store(self, ranges: dict[str, float]) -> None:
        cache = _core.format_calibration_cache(ranges).encode()
        self._call(self._calibrator.write_calibration_cache, memoryview(cache))

"""Calibrators, which scripts subclass. Each gets Kiln's best method, whichever algorithm it names."""

from typing import Any

from ._logger import ILogger, forgiving
from ._types import CalibrationAlgoType


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        """Has no effect, as with any ONNX model in TensorRT: a batch has the calibration profile's opt shapes."""
        return 1

    def get_batch(self, names: list[str]) -> list[int] | None:
        """The device address of each input, with floats as FP32, or None after the last batch."""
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


class IInt8LegacyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION


def calls_to(calibrator: IInt8Calibrator, logger: ILogger) -> dict[str, object]:
    def read_cache() -> bytes:
        cache = forgiving(logger, calibrator.read_calibration_cache)()
        return b"" if cache is None else cache.encode() if isinstance(cache, str) else bytes(memoryview(cache))

    def next_batch(names: list[str]) -> list[int]:
        return [int(address) for address in forgiving(logger, calibrator.get_batch)(names) or ()]

    def write_cache(cache: str) -> None:
        forgiving(logger, calibrator.write_calibration_cache)(memoryview(cache.encode()))

    return {"next_batch": next_batch, "read_cache": read_cache, "write_cache": write_cache}

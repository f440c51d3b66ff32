"""Engines on a Ray cluster: batch prediction with Ray Data, and serving with Ray Serve."""

import asyncio
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import Detections, Detector, Engine, Error, TensorInfo, load
from ._options import FilePath

__all__ = ["deployment", "predict"]

_Batch = dict[str, NDArray[Any]]


def _records(found: Detections) -> list[dict[str, Any]]:
    """As `kiln detect --json` writes them."""
    columns = zip(found.classes.tolist(), found.labels, found.scores.tolist(), found.boxes.tolist(), strict=True)
    records = [{"class": index, "label": label, "score": score, "box": box} for index, label, score, box in columns]
    for row, record in enumerate(records):
        if found.masks is not None:
            record["mask"] = found.masks[row].coco()
        if found.keypoints is not None:
            record["keypoints"] = found.keypoints[row].tolist()
        if found.rotated is not None:
            record["obb"] = found.rotated[row].tolist()
    return records


def _padded(array: NDArray[Any], rows: int) -> NDArray[Any]:
    return array if len(array) >= rows else np.concatenate([array, np.repeat(array[-1:], rows - len(array), axis=0)])


def _check_sample(port: TensorInfo, sample: NDArray[Any]) -> None:
    if sample.dtype != port.dtype:
        raise TypeError(f'input "{port.name}" must have the type {port.dtype}, and has {sample.dtype}')
    least, most = port.min_shape[1:], port.max_shape[1:]
    if sample.ndim != len(least) or not all(a <= b <= c for a, b, c in zip(least, sample.shape, most, strict=True)):
        allowed = least if least == most else f"{least} to {most}"
        raise Error(f'a row of input "{port.name}" has the shape {sample.shape}, and the engine takes {allowed}')


class _Worker:
    """One process's engine, which takes rows in any number."""

    def __init__(self, content: bytes, threads: int, device: str, detect: Mapping[str, Any] | None) -> None:
        self.engine = load(content, device=device, threads=threads)
        self.detector = None if detect is None else Detector(self.engine, **detect)
        for port in self.engine.inputs:
            if not port.shape:
                raise Error(f'input "{port.name}" is a scalar, so it has no rows')

    def run_rows(self, rows: Sequence[Sequence[NDArray[Any]]]) -> list[_Batch]:
        """Each row has an array for each input. Rows of equal shapes share inferences."""
        groups: dict[object, list[int]] = {}
        for index, row in enumerate(rows):
            groups.setdefault(tuple(array.shape for array in row), []).append(index)
        least = max(port.min_shape[0] for port in self.engine.inputs)
        most = min(port.max_shape[0] for port in self.engine.inputs)
        results: list[_Batch] = [{} for _ in rows]
        for group in groups.values():
            for start in range(0, len(group), most):
                part = group[start : start + most]
                inputs = [_padded(np.stack(column), least) for column in zip(*(rows[i] for i in part), strict=True)]
                for port, output in zip(self.engine.outputs, self.engine.run(*inputs), strict=True):
                    if output.shape[:1] != inputs[0].shape[:1]:
                        raise Error(f'output "{port.name}" has the shape {output.shape}, so not one row for each input')
                    for index, value in zip(part, output, strict=False):
                        results[index][port.name] = value
        return results

    def checked_row(self, row: Mapping[str, Any]) -> list[NDArray[Any]]:
        names = [port.name for port in self.engine.inputs]
        if not isinstance(row, Mapping) or any(name not in row for name in names):
            given = list(row) if isinstance(row, Mapping) else type(row).__name__
            raise TypeError(f"the inputs are {names}, and those given are {given}")
        arrays = [np.asarray(row[name]) for name in names]
        for port, array in zip(self.engine.inputs, arrays, strict=True):
            _check_sample(port, array)
        return arrays


def _column(values: Sequence[Any], ragged: bool) -> NDArray[Any]:
    if not ragged:
        return np.stack(values)
    column = np.empty(len(values), object)
    for index, value in enumerate(values):
        column[index] = value
    return column


class _Predictor(_Worker):
    def __call__(self, batch: _Batch) -> _Batch:
        if self.detector is not None:
            if "image" not in batch:
                raise TypeError(f'pictures must be in the column "image", and the columns are {list(batch)}')
            found = self.detector.detect_batch(batch["image"])
            kept = {name: column for name, column in batch.items() if name != "image"}
            return kept | {"detections": _column([_records(one) for one in found], ragged=True)}
        rows = [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]
        results = self.run_rows([self.checked_row(row) for row in rows])
        inputs = {port.name for port in self.engine.inputs}
        columns = {name: column for name, column in batch.items() if name not in inputs}
        for port in self.engine.outputs:
            values = [result[port.name] for result in results]
            columns[port.name] = _column(values, ragged=len({value.shape for value in values}) > 1)
        return columns


class _Replica(_Worker):
    """A request is checked before it joins a batch, so that a bad one fails alone."""

    run_batched: Any

    def run_requests(self, requests: list[Any]) -> list[Any]:
        if self.detector is None:
            return self.run_rows(requests)
        return [_records(found) for found in self.detector.detect_batch(requests)]

    def checked(self, request: Any) -> Any:
        if self.detector is None:
            return self.checked_row(request)
        frame = np.asarray(request)
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or frame.size == 0:
            raise TypeError(f"a picture must be uint8, height x width x 3, and is {frame.dtype} {frame.shape}")
        return frame

    async def predict(self, request: Any) -> Any:
        return await self.run_batched(self.checked(request))

    async def parsed(self, request: Any) -> Any:
        if self.detector is not None:
            return await asyncio.to_thread(_decode_picture, await request.body())
        body = await request.json()
        if not isinstance(body, dict):
            raise TypeError("the body must be a JSON object with a member for each input")
        return {port.name: _from_json(port, body[port.name]) for port in self.engine.inputs if port.name in body}

    async def __call__(self, request: Any) -> Any:
        from starlette.responses import JSONResponse

        try:
            checked = self.checked(await self.parsed(request))
        except (Error, OSError, TypeError, ValueError) as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        result = await self.run_batched(checked)
        if self.detector is not None:
            return {"detections": result}
        return {name: value.tolist() for name, value in result.items()}


def _from_json(port: TensorInfo, value: Any) -> NDArray[Any]:
    given = np.asarray(value)
    if given.dtype.kind not in "biuf":
        raise TypeError(f'input "{port.name}" must hold numbers')
    converted = given.astype(port.dtype)
    if port.dtype.kind != "f" and not np.array_equal(given, converted):
        raise TypeError(f'input "{port.name}" holds numbers that {port.dtype} lacks')
    return converted


def _decode_picture(content: bytes) -> NDArray[np.uint8]:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        picture = Image.open(io.BytesIO(content), formats=["JPEG", "PNG", "WEBP", "BMP"])
    except (UnidentifiedImageError, Image.DecompressionBombError):
        raise ValueError("the body is no JPEG, PNG, WebP or BMP picture of a usable size") from None
    return np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))


def _worker_arguments(
    engine: Engine | FilePath, cpus: float, gpus: float, detect: Mapping[str, Any] | None
) -> tuple[Any, ...]:
    content = engine.serialize() if isinstance(engine, Engine) else Path(engine).read_bytes()
    return content, max(1, math.floor(cpus)), "cuda" if gpus > 0 else "cpu", detect


def predict(
    dataset: Any,
    engine: Engine | FilePath,
    *,
    workers: int = 1,
    cpus: float = 1,
    gpus: float = 0,
    batch_size: int = 32,
    detect: Mapping[str, Any] | None = None,
) -> Any:
    """Maps a Ray Dataset through `workers` copies of an engine, each with so many CPUs and GPUs.

    The columns named as the engine's inputs give way to columns named as its outputs. With `detect`, the options of a
    Detector, the column "image" gives way to "detections".
    """
    from ray.data import ActorPoolStrategy

    return dataset.map_batches(
        _Predictor,
        fn_constructor_args=_worker_arguments(engine, cpus, gpus, detect),
        compute=ActorPoolStrategy(size=workers),
        batch_size=batch_size,
        batch_format="numpy",
        num_cpus=cpus,
        num_gpus=gpus,
    )


def deployment(
    engine: Engine | FilePath,
    *,
    replicas: int = 1,
    cpus: float = 1,
    gpus: float = 0,
    batch_size: int = 8,
    batch_wait: float = 0.002,
    detect: Mapping[str, Any] | None = None,
) -> Any:
    """An application for `ray.serve.run`. Requests that come within `batch_wait` seconds share an inference.

    `handle.predict.remote(row)` takes a dictionary of one row's inputs, or with `detect` an RGB picture.
    """
    from ray import serve

    class Kiln(_Replica):
        @serve.batch(max_batch_size=batch_size, batch_wait_timeout_s=batch_wait)
        async def run_batched(self, requests: list[Any]) -> list[Any]:
            return await asyncio.to_thread(self.run_requests, requests)

    configured = serve.deployment(
        Kiln,
        num_replicas=replicas,
        max_ongoing_requests=2 * batch_size,
        ray_actor_options={"num_cpus": cpus, "num_gpus": gpus},
    )
    return configured.bind(*_worker_arguments(engine, cpus, gpus, detect))

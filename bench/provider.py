#!/usr/bin/env python3
"""Times Kiln's execution provider: what a call adds to Kiln's own time, and models beside ONNX Runtime's own provider.

    bench/provider.py [MODEL.onnx...] [--device cpu|cuda] [--threads N]

On a GPU the tensors are bound there, which needs PyTorch.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime

import kilnrt
import kilnrt.onnxruntime

TINY = '<ir_version: 8, opset_import: ["": 17]> g (float[1,16] x) => (float[1,16] y) { y = Relu(x) }'
ROUNDS = 5
Timer = Callable[[], float]


def timer_of(call: Callable[[], object], runs: int) -> Timer:
    def median_milliseconds() -> float:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e3

    return median_milliseconds


def inference(session: onnxruntime.InferenceSession, engine: kilnrt.Engine, on_gpu: bool) -> Callable[[], object]:
    inputs = {each.name: np.random.default_rng(0).random(each.opt_shape).astype(each.dtype) for each in engine.inputs}
    if not on_gpu:
        return lambda: session.run(None, inputs)
    import torch

    binding, tensors = session.io_binding(), []
    outputs = dict(zip((each.name for each in engine.outputs), session.run(None, inputs), strict=True))
    for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            tensors.append(torch.tensor(array, device="cuda"))
            bind(name, "cuda", 0, array.dtype, array.shape, tensors[-1].data_ptr())
    return lambda: (session.run_with_iobinding(binding), tensors)


def compare(name: str, model: bytes, device: str, threads: int, runs: int) -> None:
    engine = kilnrt.build(model, device=device, threads=threads)
    context = kilnrt.Context(engine)
    settings = kilnrt.onnxruntime.add_to(onnxruntime.SessionOptions(), device=device, threads=threads)
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provided = onnxruntime.InferenceSession(model, settings, enable_fallback=0)
    timers: dict[str, Timer] = {
        "Kiln alone": lambda: statistics.median(context.time(runs)),
        "through the provider": timer_of(inference(provided, engine, device != "cpu"), runs),
    }
    if device == "cpu":
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        plain = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
        timers["ONNX Runtime's own"] = timer_of(inference(plain, engine, False), runs)
    else:
        timers["with host arrays"] = timer_of(inference(provided, engine, False), runs)

    rounds = [[timer() for timer in timers.values()] for _ in range(ROUNDS)]
    print(f"{name} on {engine.device}, in ms: the median of {ROUNDS} rounds, and their range")
    for title, times in zip(timers, zip(*rounds, strict=True), strict=True):
        print(f"  {statistics.median(times):9.4f}  {min(times):9.4f} to {max(times):9.4f}  {title}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    compare("One Relu", onnx.parser.parse_model(TINY).SerializeToString(), options.device, options.threads, 1000)
    for path in options.models:
        compare(path.name, path.read_bytes(), options.device, options.threads, 6 if options.device == "cpu" else 100)


if __name__ == "__main__":
    main()

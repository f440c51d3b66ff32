#!/usr/bin/env python3
"""Times Kiln beside ONNX Runtime and OpenVINO on the CPU, and prints a Markdown table.

    bench/cpu.py MODEL.onnx... [--threads 1,2,4] [--precision bf16] [--kiln PATH]

Each engine runs in a process of its own, and the engines take turns. A peer that is not installed is left out.
A model of dynamic shape may be given as MODEL.onnx:1x3x640x640.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
Inference = Callable[[], object]


@dataclass
class Measurement:
    milliseconds: float
    megabytes: float


def onnxruntime_inference(model: Path, inputs: dict[str, Any], threads: int) -> Inference:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def openvino_inference(model: Path, inputs: dict[str, Any], threads: int, precision: str) -> Inference:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(values.shape) for name, values in inputs.items()})
    hint = "bf16" if precision == "bf16" else "f32"
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": hint}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def time_peer(peer: str, model: str, described_inputs: str, threads: str, seconds: str, precision: str) -> None:
    """The body of a peer's process. Prints what `kiln bench --json` would."""
    import numpy as np

    random = np.random.default_rng(0)
    inputs = {
        x["name"]: random.random(x.get("opt_shape", x["shape"]), np.float32).astype(x["type"])
        for x in json.loads(described_inputs)
    }
    if peer == "onnxruntime":
        infer = onnxruntime_inference(Path(model), inputs, int(threads))
    else:
        infer = openvino_inference(Path(model), inputs, int(threads), precision)
    infer()
    times: list[float] = []
    deadline = time.perf_counter() + float(seconds)
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        infer()
        times.append(1000 * (time.perf_counter() - start))
    print(json.dumps({"latency_ms": {"median": statistics.median(times), "min": min(times)}}))


def measure(command: list[object], statistic: str) -> Measurement | None:
    """Nothing where the engine cannot run the model."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        return None
    return Measurement(json.loads(printed)["latency_ms"][statistic], usage.ru_maxrss / 1024)


def compare(given: str, threads: int, peers: list[str], options: argparse.Namespace, folder: Path) -> list[str]:
    engine = folder / "model.kiln"
    settings = ["--device", "cpu", "--threads", str(threads)]
    path, shape = (given, "") if Path(given).exists() else given.rpartition(":")[::2]
    model = Path(path or given)
    building = ["--precision", options.precision, *(["--shape", shape] if path and shape else [])]
    start = time.perf_counter()
    subprocess.run(
        [options.kiln, "build", model, "-o", engine, *settings, *building], check=True, stdout=subprocess.DEVNULL
    )
    build_seconds = time.perf_counter() - start
    inputs = json.dumps(json.loads(subprocess.check_output([options.kiln, "inspect", engine, "--json"]))["inputs"])

    commands = [[options.kiln, "bench", engine, *settings, "--json", "--duration", options.duration]]
    commands += [
        [sys.executable, __file__, "--peer", peer, model, inputs, threads, options.duration, options.precision]
        for peer in peers
    ]
    rounds = [[measure(command, options.statistic) for command in commands] for _ in range(options.rounds)]
    ours, *theirs = (
        min(filter(None, runs), key=lambda run: run.milliseconds, default=None) for runs in zip(*rounds, strict=True)
    )
    fastest = min((run.milliseconds for run in theirs if run), default=None)
    return [
        model.stem,
        str(threads),
        *(f"{run.milliseconds:.2f}" if run else "fails" for run in (ours, *theirs)),
        f"{fastest / ours.milliseconds:.2f}x" if ours and fastest else "",
        " / ".join(f"{run.megabytes:.0f}" if run else "-" for run in (ours, *theirs)),
        f"{build_seconds:.1f}",
    ]


def version_of(peer: str) -> str:
    return importlib.metadata.version(importlib.metadata.packages_distributions()[peer][0])


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--threads", default="2", help="counts, separated by commas (default 2)")
    parser.add_argument("--precision", default="auto", choices=["auto", "bf16"], help="for Kiln and OpenVINO")
    parser.add_argument("--kiln", default=Path(__file__).resolve().parents[1] / "kiln", help="the command to time")
    parser.add_argument("--duration", default=1.0, type=float, help="seconds for each engine in a round (default 1)")
    parser.add_argument("--rounds", default=3, type=int, help="the best round counts (default 3)")
    parser.add_argument("--statistic", default="median", choices=["median", "min"], help="of a round's times")
    options = parser.parse_args()

    peers = [peer for peer in PEERS if importlib.util.find_spec(peer)]
    names = ["Kiln", *(f"{PEERS[peer]} {version_of(peer)}" for peer in peers)]
    times = [f"{name}, ms" for name in names]
    header = ["Model", "Threads", *times, "Against the faster peer", "Peak memory, MiB", "Build, s"]
    print_row(header)
    print_row(["---"] * len(header))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KILN_CACHE_DIR"] = folder  # so that each build tunes afresh
        for model in options.models:
            for threads in options.threads.split(","):
                print_row(compare(model, int(threads), peers, options, Path(folder)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        time_peer(*sys.argv[2:])
    else:
        main()

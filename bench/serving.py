#!/usr/bin/env python3
"""Serves an engine with Triton, and compares the throughput with that of `kiln bench` at the engine's largest batch.

    bench/serving.py ENGINE.kiln --server PATH/tritonserver [--rows 1] [--instances 1] [--rounds 5] [--requests N]

The engine takes every batch from 1 on, or else that of --rows. Sixteen processes send requests over HTTP on loopback.
Their tensors are in shared memory: the system's for a CPU engine, and CUDA's for a GPU engine, which needs CuPy.
Triton and `kiln bench` take turns, and the rates are the medians of the rounds.
"""

import argparse
import base64
import contextlib
import http.client
import json
import math
import multiprocessing
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any

import numpy as np

CLIENTS = 16
BUILD = Path(__file__).parents[1] / "build"


def ask(connection: http.client.HTTPConnection, path: str, body: object = None) -> Any:
    connection.request(
        "GET" if body is None else "POST", f"/v2/{path}", None if body is None else json.dumps(body).encode()
    )
    response = connection.getresponse()
    text = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path}: {text.decode()}")
    return json.loads(text or "null")


def send(port: int, request: object, seconds: float, most: float) -> None:
    connection, deadline, sent = http.client.HTTPConnection("127.0.0.1", port), time.monotonic() + seconds, 0
    while time.monotonic() < deadline and sent < most:
        ask(connection, "models/model/infer", request)
        sent += 1


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serve(options: argparse.Namespace, on_gpu: bool) -> Iterator[tuple[int, int]]:
    """Gives the server's port and process."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        model, log = Path(scratch, "models/model"), Path(scratch, "log")
        (model / "1").mkdir(parents=True)
        shutil.copy(options.engine, model / "1/model.kiln")
        threads = f'parameters {{ key: "threads" value {{ string_value: "{options.threads}" }} }}'
        group = f"instance_group {{ kind: KIND_{'GPU' if on_gpu else 'CPU'} count: {options.instances} }}"
        (model / "config.pbtxt").write_text(f'backend: "kiln" {group} {threads}')
        command = [options.server, f"--model-repository={model.parent}", f"--backend-directory={options.backends}"]
        command += ["--http-address=127.0.0.1", f"--http-port={port}", "--allow-grpc=false", "--allow-metrics=false"]
        with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
            try:
                while not listens(port):
                    if server.poll() is not None:
                        raise RuntimeError(log.read_text()[-2000:])
                    time.sleep(0.1)
                yield port, server.pid
            except OSError as error:
                raise RuntimeError(f"the server's status is {server.poll()}: {log.read_text()[-600:]}") from error
            finally:
                server.kill()


def share(stack: contextlib.ExitStack, port: int, name: str, content: bytes, on_gpu: bool) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    if on_gpu:
        from cupy.cuda import runtime

        address, host = runtime.malloc(len(content)), np.frombuffer(content, np.uint8)
        runtime.memcpy(address, host.ctypes.data, len(content), runtime.memcpyHostToDevice)
        handle = {"b64": base64.b64encode(runtime.ipcGetMemHandle(address)).decode()}
        ask(
            connection,
            f"cudasharedmemory/region/{name}/register",
            {"raw_handle": handle, "device_id": 0, "byte_size": len(content)},
        )
        return
    memory = SharedMemory(create=True, size=len(content))
    stack.callback(memory.unlink)
    assert memory.buf is not None
    memory.buf[: len(content)] = content
    ask(
        connection,
        f"systemsharedmemory/region/{name}/register",
        {"key": f"/{memory.name}", "offset": 0, "byte_size": len(content)},
    )


def request_of(stack: contextlib.ExitStack, port: int, client: int, rows: int, on_gpu: bool) -> object:
    described = ask(http.client.HTTPConnection("127.0.0.1", port), "models/model")
    request: dict[str, list[object]] = {"inputs": [], "outputs": []}
    for kind, tensors in request.items():
        for index, tensor in enumerate(described[kind]):
            shape, name = [rows, *tensor["shape"][1:]], f"{kind}_{client}_{index}"
            content = (
                np.random.default_rng(client)
                .random(shape, np.float32)
                .astype(tensor["datatype"].lower().replace("fp", "float"))
            )
            share(stack, port, name, content.tobytes(), on_gpu)
            place = {"shared_memory_region": name, "shared_memory_byte_size": content.nbytes}
            tensors.append(
                (tensor | {"shape": shape} if kind == "inputs" else {"name": tensor["name"]}) | {"parameters": place}
            )
    return request


def resident_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0]) / 1000


def kiln_json(options: argparse.Namespace, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([options.kiln, *arguments, options.engine, "--json"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine")
    parser.add_argument("--server", required=True)
    parser.add_argument("--kiln", default=BUILD / "kiln")
    parser.add_argument("--backends", default=BUILD / "backends")
    parser.add_argument("--rows", type=int, default=1, help="of the batch, in each request")
    parser.add_argument("--instances", type=int, default=1)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="for each of the two, in a round")
    parser.add_argument("--requests", type=int, help="then send this many more, to see the server's memory")
    options = parser.parse_args()

    info = kiln_json(options, "inspect")
    first = info["inputs"][0]
    batch, on_gpu = first.get("max_shape", first["shape"])[0], info["device"] != "cpu"
    bench = ["bench", f"--duration={options.seconds}", *([f"--threads={options.threads}"] if options.threads else [])]
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(multiprocessing.Pool(CLIENTS))
        port, process = stack.enter_context(serve(options, on_gpu))
        requests = [request_of(stack, port, client, options.rows, on_gpu) for client in range(CLIENTS)]

        def counts() -> list[int]:
            stats = ask(http.client.HTTPConnection("127.0.0.1", port), "models/model/stats")["model_stats"][0]
            return [stats["inference_stats"]["success"]["count"] * options.rows, stats["execution_count"]]

        def load(seconds: float, most: float = math.inf) -> tuple[float, float]:
            """Gives the rows a second, and the mean batch."""
            before, start = counts(), time.monotonic()
            pool.starmap(send, [(port, request, seconds, most / CLIENTS) for request in requests], chunksize=1)
            taken, (rows, executions) = time.monotonic() - start, np.subtract(counts(), before)
            return rows / taken, rows / executions

        def one_round() -> list[float]:
            alone = batch / kiln_json(options, *bench)["latency_ms"]["mean"] * 1e3
            served, mean_batch = load(options.seconds)
            return [alone, served, served / alone, mean_batch]

        load(options.seconds / 2)
        rounds = np.array([one_round() for _ in range(options.rounds)])
        (alone, served, share, mean_batch), shares = np.median(rounds, 0), rounds[:, 2]
        print(f"kiln bench on {info['device']}: {alone:.1f} rows a second at batch {batch}")
        print(f"Triton: {served:.1f}, at a mean batch of {mean_batch:.1f}")
        print(f"Its share: {share:.0%}, from {shares.min():.0%} to {shares.max():.0%}")
        if options.requests:
            before = resident_megabytes(process)
            load(math.inf, options.requests)
            print(f"Over {options.requests} requests: {before:.1f} MB to {resident_megabytes(process):.1f} MB")


if __name__ == "__main__":
    main()

"""One network in PyTorch, for gpu.py: gpu_peers.py NETWORK BATCH FOLDER [fp32]

It exports and compiles the network, which others may do at the same time, and prints a line. It uses the GPU only after
it has read a line, and then prints its times as JSON.
"""

import copy
import json
import statistics
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import modern_networks
import networks
import numpy as np
import torch
from torch import Tensor
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx
from torch.overrides import TorchFunctionMode

Work = Callable[[], object]


def milliseconds(work: Work) -> float:
    """The median of replays of one CUDA graph, each queued behind another so that its launch is not counted."""
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    times: list[float] = []
    while len(times) < 5 or (len(times) < 200 and sum(times) < 250):
        begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        begin.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(begin.elapsed_time(end))
    return statistics.median(times)


class Convolutions(TorchFunctionMode):
    """Records the convolutions that run under it, to be run again without their biases or anything between them."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Work] = []

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if function is torch.conv2d and len(arguments) > 2:
            pixels = arguments[0].contiguous(memory_format=torch.channels_last)
            self.calls.append(partial(function, pixels, arguments[1], None, *arguments[3:]))
        return function(*arguments, **(keywords or {}))

    def replay(self) -> None:
        for call in self.calls:
            call()


@cache
def wait_for_turn() -> None:
    print("ready", flush=True)
    input()


def compile_and_wait(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., object]:
    """Inductor. Its kernels and cuDNN's are autotuned in their first run, which needs the GPU to itself."""
    compiled: Callable[..., object] = compile_fx(graph, inputs)
    wait_for_turn()
    return compiled


def channels_last_halves(network: networks.Net) -> networks.Net:
    halves = copy.deepcopy(network)
    halves.half()
    for weight in halves.weights:
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    return halves


def save_sample(network: networks.Net | modern_networks.Outputs, batch: int, folder: Path) -> Tensor:
    """Writes random pictures, and the network's outputs for the last."""
    images = torch.rand(batch, 3, network.size, network.size)
    outputs = network(images[-1:])
    np.save(folder / "images.npy", images.numpy())
    np.savez(
        folder / "last_outputs.npz",
        *[each[0].numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])],
    )
    return images


def time_modern(name: str, batch: int, folder: Path) -> dict[str, float]:
    network = modern_networks.make(name)
    images = save_sample(network, batch, folder)
    torch.onnx.export(network, (images,), folder / "model.onnx", input_names=["images"], opset_version=17, dynamo=False)
    network.expect_batch(batch)
    halves = network.half().cuda().to(memory_format=torch.channels_last)
    images = images.half().cuda().contiguous(memory_format=torch.channels_last)
    whole = torch.export.export(halves, (images,)).module()  # one graph, with no copy from the host
    compiled = torch.compile(whole, backend=compile_and_wait)
    return {"compile": milliseconds(lambda: compiled(images))}


def time_yolo(name: str, batch: int, folder: Path, with_floats: bool) -> dict[str, float]:
    network = networks.make(name)
    networks.export(network, batch, folder / "model.onnx")
    images = save_sample(network, batch, folder)

    network, images = network.cuda(), images.cuda()
    halves, half_images = channels_last_halves(network), images.half().contiguous(memory_format=torch.channels_last)
    compiled = torch.compile(halves, backend=compile_and_wait)
    times = {"compile": milliseconds(lambda: compiled(half_images)), "eager": milliseconds(lambda: halves(half_images))}
    with Convolutions() as convolutions:
        halves(half_images)
    times["cudnn"] = milliseconds(convolutions.replay)
    if with_floats:
        times["eager_fp32"] = milliseconds(lambda: network(images))
    return times


@torch.no_grad()
def main(name: str, batch: int, folder: Path, with_floats: bool) -> None:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32, config.freezing = True, False, True
    is_yolo = name in networks.NETWORKS
    print(json.dumps(time_yolo(name, batch, folder, with_floats) if is_yolo else time_modern(name, batch, folder)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), "fp32" in sys.argv[4:])

#!/usr/bin/env python3
"""Times what Ultralytics' `nms=True` adds to the plain export of the same detector, at batch 1.

    bench/exported_nms.py PLAIN.onnx NMS.onnx [--objects 10 100] [--kiln PATH] [--device cuda] [--effort 1]

`kiln bench` feeds noise, in which a detector finds nothing. So in both models the head's table is swapped for one with
that many objects, each with ten candidates.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CANDIDATES = 10


def table_with(objects: int, columns: int, rows: int) -> NDArray[np.float32]:
    rng = np.random.default_rng(objects)
    table = np.concatenate([rng.uniform(20, 200, (4, rows)), rng.uniform(0, 0.01, (columns - 4, rows))])
    for places in rng.permutation(rows)[: objects * CANDIDATES].reshape(objects, CANDIDATES):
        box = np.concatenate([rng.uniform(0, 640, 2), rng.uniform(20, 200, 2)])
        table[:4, places] = box[:, None] + rng.normal(0, 2, (4, CANDIDATES))
        table[rng.integers(4, columns), places] = rng.uniform(0.3, 0.95, CANDIDATES)
    return table[None].astype(np.float32)


def with_table(model: onnx.ModelProto, table: NDArray[np.float32]) -> onnx.ModelProto:
    graph = model.graph
    producers = {name: node for node in graph.node for name in node.output}
    head = next((node for node in graph.node if node.op_type == "ArgMax"), producers[graph.output[0].name])
    while head.op_type != "Concat" or "Sigmoid" not in [producers[name].op_type for name in head.input]:
        head = producers[head.input[0]]
    name, head.output[0] = head.output[0], "computed"
    graph.initializer.extend(
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array(0, "f"), "nil")]
    )
    place = list(graph.node).index(head) + 1
    graph.node.insert(place, helper.make_node("Add", ["zeros", "table"], [name]))
    graph.node.insert(place, helper.make_node("Mul", ["computed", "nil"], ["zeros"]))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs=2)
    parser.add_argument("--objects", type=int, nargs="*", default=[10, 100])
    parser.add_argument("--kiln", default=Path(__file__).parents[1] / "build" / "kiln")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--effort", default="1")
    options = parser.parse_args()

    def compare(title: str, models: list[Path]) -> None:
        flags = ["--device", options.device, "--effort", options.effort, "--duration", "0.2", "--profile", "--json"]
        results: list[Any] = [json.loads(subprocess.check_output([options.kiln, "bench", m, *flags])) for m in models]
        before, after = (1000 * result["latency_ms"]["median"] for result in results)
        print(f"{title}: {before:.1f} us without NMS, {after:.1f} us with it: {after - before:.1f} us more")
        added = itertools.dropwhile(lambda layer: layer["op"] not in ("Reduce", "ArgExtreme"), results[1]["layers"])
        print("  " + ", ".join(f"{layer['op']} {1000 * layer['ms']:.1f}" for layer in added))

    compare("As exported", options.models)
    _, columns, rows = (
        size.dim_value for size in onnx.load(options.models[0]).graph.output[0].type.tensor_type.shape.dim
    )
    with tempfile.TemporaryDirectory() as folder:
        edited = [Path(folder) / name for name in ("plain.onnx", "nms.onnx")]
        for objects in options.objects:
            for source, path in zip(options.models, edited, strict=True):
                onnx.save(with_table(onnx.load(source), table_with(objects, columns, rows)), path)
            compare(f"{objects} objects", edited)


if __name__ == "__main__":
    main()

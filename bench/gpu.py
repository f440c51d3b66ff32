#!/usr/bin/env python3
"""Makes well-known networks, checks Kiln's outputs, and times Kiln beside PyTorch and cuDNN on a GPU.

    bench/gpu.py [NETWORK:BATCH[:int8][:fp32][:sm80]...] [--chart FILE.svg] [--kiln PATH]

It prints a Markdown table of milliseconds a batch. The words after a batch add other engines of Kiln's.
TensorRT gets a column where trtexec is on the PATH. Needs torch with CUDA, and onnx.
The networks are those of networks.py and of modern_networks.py, which needs ultralytics, transformers or timm.
`transformers` stands for nine rows of the latter.
"""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from chart import write_chart

HERE = Path(__file__).resolve().parent
ROWS = ["yolov5s:1", "yolov5s:32", "yolov8n:1", "yolov8n:32", "yolov7:1", "yolov7:32", "yolor_p6:1"]
TRANSFORMERS = [
    f"{name}:{batch}"
    for name, batches in {
        "rfdetr_s": (1, 16),
        "vit_base_patch16_224": (1, 32),
        "yolo12s": (1, 32),
        "rtdetr_r18": (1, 16),
        "dfine_s": (1,),
    }.items()
    for batch in batches
]
QUERIES = 300
PEERS = {"eager_fp32": "PyTorch FP32", "compile": "torch.compile", "eager": "PyTorch", "cudnn": "Bare cuDNN"}


@dataclass(frozen=True)
class Variant:
    title: str
    precision: str
    tolerance: float  # of the root mean square error, for each output, and for a table's boxes and scores
    code_for: str = ""  # an older GPU's code, run through PTX


VARIANTS = {
    "fp16": Variant("Kiln", "fp16", 0.02),
    "int8": Variant("Kiln INT8", "int8", 0.25),
    "sm80": Variant("Kiln's sm_80 code", "fp16", 0.01, "80"),
    "fp32": Variant("Kiln FP32", "fp32", 1e-4),
}


def shape_of(folder: Path) -> str:
    return "x".join(map(str, np.load(folder / "images.npy", mmap_mode="r").shape))


def is_right(folder: Path, variant: Variant) -> bool:
    """The batch's last picture, against PyTorch in FP32 on the CPU."""
    files = sorted((folder / "out").iterdir())
    for file, expected in zip(files, np.load(folder / "last_outputs.npz").values(), strict=True):
        ours, tolerance = np.load(file, mmap_mode="r")[-1], variant.tolerance
        parts = [(ours, expected)]
        if len(expected) == QUERIES:  # with random weights, rounding changes which queries are chosen, and their order
            parts, tolerance = [(np.sort(ours, 0), np.sort(expected, 0))], max(tolerance, 0.1)
        elif expected.ndim == 2:
            ours, table = (each if each.shape[0] > each.shape[1] else each.T for each in (ours, expected))
            parts = [(ours[:, :4], table[:, :4]), (ours[:, 4:], table[:, 4:])]
        error = max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in parts)
        if not error <= tolerance:
            print(f"error: {folder.name}, {variant.title}: {file.stem} is off by {error:.2g}", file=sys.stderr)
            return False
    return True


def time_kiln(command: Path, folder: Path, variant: Variant) -> float:
    environment = os.environ | ({"KILN_CUDA_AS": variant.code_for} if variant.code_for else {})

    def kiln(*words: object) -> bytes:
        return subprocess.check_output([command, *map(str, words), "--device", "cuda"], env=environment)

    engine, options = folder / "model.kiln", ["--precision", variant.precision, "--shape", shape_of(folder)]
    if variant.precision == "int8":
        (folder / "samples").mkdir()
        np.save(folder / "samples" / "first.npy", np.load(folder / "images.npy", mmap_mode="r")[:1])
        options += ["--calibrate", str(folder / "samples")]
    start = time.perf_counter()
    kiln("build", folder / "model.onnx", "-o", engine, *options)
    print(f"{folder.name}, {variant.title}: built in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    kiln("run", engine, "--input", folder / "images.npy", "--output-dir", folder / "out")
    if not is_right(folder, variant):
        return math.nan
    return float(json.loads(kiln("bench", engine, "--duration", 1, "--json"))["latency_ms"]["median"])


def time_trtexec(folder: Path) -> float:
    flags = [f"--onnx={folder / 'model.onnx'}", "--fp16", "--useCudaGraph", "--noDataTransfers"]
    if not shape_of(folder).startswith("1x"):
        flags.append(f"--shapes=images:{shape_of(folder)}")
    said = subprocess.run(["trtexec", *flags], capture_output=True, text=True, check=False).stdout
    median = re.search(r"GPU Compute Time: .*median = ([\d.]+) ms", said)
    return float(median[1]) if median else math.nan


def start_peers(row: str, folder: Path) -> subprocess.Popen[str]:
    folder.mkdir()
    network, batch, *variants = row.split(":")
    command = [sys.executable, "-W", "ignore", str(HERE / "gpu_peers.py"), network, batch, str(folder), *variants]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def time_row(folder: Path, peers: subprocess.Popen[str], variants: list[str], kiln: Path) -> dict[str, float]:
    times = {PEERS[peer]: ms for peer, ms in json.loads(peers.communicate("go\n")[0]).items()}
    if shutil.which("trtexec"):
        times["trtexec"] = time_trtexec(folder)
    return times | {VARIANTS[name].title: time_kiln(kiln, folder, VARIANTS[name]) for name in ["fp16", *variants]}


def print_table(table: dict[str, dict[str, float]]) -> None:
    titles = [*(variant.title for variant in VARIANTS.values()), *PEERS.values(), "trtexec"]
    titles = [title for title in titles if any(title in times for times in table.values())]
    print(f"| Network, batch | {' | '.join(titles)} |\n|---|{'---:|' * len(titles)}")
    for row, times in table.items():
        print(f"| {row} | {' | '.join(f'{times[title]:.3f}' if title in times else '' for title in titles)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="NETWORK:BATCH")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument("--kiln", type=Path, default=HERE.parent / "kiln", help="the command to time")
    options = parser.parse_args()
    options.rows = [row for word in options.rows for row in (TRANSFORMERS if word == "transformers" else [word])]
    for row in options.rows:
        if not re.fullmatch(r"\w+:\d+(:int8|:fp32|:sm80)*", row):
            parser.error(f"{row} is no row; one is yolov5s:32:int8")

    table: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {row: Path(scratch) / row.replace(":", "-") for row in options.rows}
        peers = {row: start_peers(row, folder) for row, folder in folders.items()}
        for row, process in peers.items():
            if process.stdout is None or not process.stdout.readline():
                sys.exit(f"error: PyTorch could not prepare {row}")
        for row, folder in folders.items():
            network, batch, *variants = row.split(":")
            times = table[f"{network}, {batch}"] = time_row(folder, peers[row], variants, options.kiln)
            print(f"{network}, {batch}: {json.dumps(times)}", file=sys.stderr, flush=True)
            shutil.rmtree(folder)
    print_table(table)
    if options.chart:
        write_chart(options.chart, table, ["Kiln", "trtexec", "Bare cuDNN", "torch.compile", "PyTorch"])
    sys.exit(any(math.isnan(ms) for times in table.values() for ms in times.values()))


if __name__ == "__main__":
    main()

"""The models behind tests/engine/fixtures. Run this file to write the fixtures that are missing; never replace one."""

import tempfile
from pathlib import Path

import numpy as np
from detectors import CELLS, fixed_detector, padded
from harness import ROOT, kiln, save_model, tensor_info
from onnx.helper import make_node

FIXTURES = ROOT / "tests" / "engine" / "fixtures"
FIXED = ("--shape", "1x3x8x8")
VARIANTS = {
    "cpu": (*FIXED, "--device", "cpu"),
    "cuda": (*FIXED, "--target", "sm_90"),
    "int8": (*FIXED, "--device", "cpu", "--calibrate", "{samples}"),
    "dynamic": (*FIXED, "--device", "cpu", "--min-shape", "1x3x4x4", "--max-shape", "2x3x16x16"),
}
DETECTORS = {"detector": (), "detector_nms": ("--nms",)}


def wave(shape, height):
    """Stands in for random numbers, which NumPy does not promise to keep."""
    return (height * np.sin(np.arange(np.prod(shape)) ** 2 * 0.37)).reshape(shape).astype(np.float32)


FIRST, SECOND = wave((16, 3, 1, 1), 0.5), wave((16, 16, 3, 3), 0.1)


def picture(shape):
    return wave(shape, 0.5) + np.float32(0.5)


def write_model(path, prefix=""):
    nodes = [
        make_node("Conv", ["x", "first"], [f"{prefix}a"], f"{prefix}first"),
        make_node("Relu", [f"{prefix}a"], [f"{prefix}b"], f"{prefix}relu"),
        make_node("Conv", [f"{prefix}b", "second"], [f"{prefix}y"], f"{prefix}second", pads=[1] * 4),
    ]
    ports = [tensor_info("x", ["n", 3, "h", "w"])], [tensor_info(f"{prefix}y", ["n", 16, "h", "w"])]
    return save_model(path, nodes, *ports, constants={"first": FIRST, "second": SECOND})


def expected_output(x):
    hidden = np.einsum("nchw,kc->nkhw", x, FIRST[:, :, 0, 0]).clip(0)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(hidden, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,kcij->nkhw", windows, SECOND)


def write_detector(engine, folder, options):
    """A YOLOv5 that is told its preprocessing and names. It finds one "b", with the score 0.9, in the middle."""
    table = padded(np.array([[32, 32, 32, 16, 1, 0, 0.9]]), 3 * CELLS)
    (labels := folder / "labels.txt").write_text("a\nb\n")
    told = ("--head", "yolov5", "--resize", "stretch", "--color", "bgr", "--scale", 1, "--labels", labels)
    kiln("build", fixed_detector(folder / "d.onnx", [table]), "-o", engine, "--device", "cpu", *told, *options)


def write_missing_fixtures():
    with tempfile.TemporaryDirectory() as samples:
        model = write_model(Path(samples) / "model.onnx")
        np.save(Path(samples) / "0.npy", picture((1, 3, 8, 8)))
        for name, options in VARIANTS.items():
            if not (engine := FIXTURES / f"{name}.kiln").exists():
                kiln("build", model, "-o", engine, *(option.format(samples=samples) for option in options))
        for name, options in DETECTORS.items():
            if not (engine := FIXTURES / f"{name}.kiln").exists():
                write_detector(engine, Path(samples), options)


if __name__ == "__main__":
    write_missing_fixtures()

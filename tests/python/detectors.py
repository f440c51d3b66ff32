"""Small stand-ins for detectors, and the example that was really trained."""

import json

import numpy as np
from harness import ROOT, kiln, save_model, tensor_info
from onnx.helper import make_node
from PIL import Image

EXAMPLE, EXAMPLE_PICTURE = ROOT / "examples" / "shapes.onnx", ROOT / "examples" / "shapes.jpg"
SIDE = 64
CELLS = 8 * 8 + 4 * 4 + 2 * 2


def fixed_detector(path, outputs, metadata=None, inputs=None, nodes=()):
    """A model that gives `outputs` whatever the picture. They are a list of floats, or typed arrays by name.

    `inputs` are its tensor_info(), the picture's first. `nodes` may give further outputs, whose names map to their
    tensor_info() in `outputs`, and may read the others as `NAME_value`. A name with "_" first is only for them.
    """
    inputs = inputs or [tensor_info("images", [1, 3, SIDE, SIDE])]
    if not isinstance(outputs, dict):
        outputs = {f"output{index}": np.float32(value) for index, value in enumerate(outputs)}
    first = [
        make_node("Cast", [inputs[0].name], ["pixels"], to=1),
        make_node("ReduceMax", ["pixels"], ["most"], keepdims=0),
        make_node("Sub", ["most", "most"], ["zero"]),
    ]
    constants, infos = {}, []
    for name, value in outputs.items():
        if not isinstance(value, np.ndarray):
            infos.append(value)
            continue
        constants[f"{name}_value"] = np.float32(value)
        if not name.startswith("_"):
            infos.append(tensor_info(name, value.shape, np.float32 if value.dtype == float else value.dtype))
            first.append(make_node("Add", [f"{name}_value", "zero"], [f"{name}_sum"]))
            first.append(make_node("Cast", [f"{name}_sum"], [name], to=infos[-1].type.tensor_type.elem_type))
    return save_model(path, [*first, *nodes], inputs, infos, constants=constants, metadata=metadata)


def padded(rows, count):
    """A batch of one, with rows of zeros after `rows`."""
    rows = np.asarray(rows)
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])[None]


def centred(rows):
    return np.hstack([(rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]])


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def save_picture(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


def detect_lines(*arguments, **options):
    return [json.loads(line) for line in kiln("detect", *arguments, "--json", **options).stdout.splitlines()]


def detect_objects(*arguments):
    (line,) = detect_lines(*arguments)
    return line["detections"]


def detect_rows(*arguments):
    """Rows of x1, y1, x2, y2, score and class, for one picture."""
    return np.array([[*one["box"], one["score"], one["class"]] for one in detect_objects(*arguments)]).reshape(-1, 6)

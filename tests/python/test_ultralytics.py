"""The unmodified ultralytics package, with kilnrt.tensorrt standing in for tensorrt."""

import importlib.util
import json
import sys

import numpy as np
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE
from package_models import HAS_GPU, kilnrt
from PIL import Image

if importlib.util.find_spec("ultralytics") is None:
    pytest.skip("scripts/test-ultralytics runs these", allow_module_level=True)

NAMES = ["circle", "square", "triangle", "star", "cross"]
METADATA = {"task": "detect", "stride": 32, "batch": 1, "imgsz": [320, 320], "names": dict(enumerate(NAMES))}


@pytest.fixture(scope="module", autouse=True)
def stand_in(tmp_path_factory):
    settings = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": tmp_path_factory.mktemp("yolo")}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, str(value))
        patch.setitem(sys.modules, "tensorrt", importlib.import_module("kilnrt.tensorrt"))
        importlib.import_module("ultralytics").settings.update(sync=False)
        yield


def predict(model, device):
    from ultralytics import YOLO

    (result,) = YOLO(model, task="detect").predict(EXAMPLE_PICTURE, imgsz=320, device=device, verbose=False)
    return result.boxes.data.cpu().numpy()


def assert_same_objects(rows, expected):
    """Rows are x1, y1, x2, y2, score and class."""
    rows, expected = (table[np.argsort(table[:, 0] + table[:, 1])] for table in (rows, expected))
    assert rows[:, 5].tolist() == expected[:, 5].tolist() != []
    np.testing.assert_allclose(rows[:, :4], expected[:, :4], atol=1)
    np.testing.assert_allclose(rows[:, 4], expected[:, 4], atol=0.02)


@pytest.fixture(scope="module")
def exported(stand_in, tmp_path_factory):
    from ultralytics.utils.export.engine import onnx2engine

    path = tmp_path_factory.mktemp("export") / "shapes.engine"
    onnx2engine(str(EXAMPLE), path, workspace=1, quantize=16, shape=(1, 3, 320, 320), metadata=METADATA)
    return path


def test_its_exporter_writes_an_engine_that_kiln_runs(exported):
    content = exported.read_bytes()
    assert json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")])["task"] == "detect"
    found = kilnrt.Detector(kilnrt.load(exported), iou=0.7).detect(Image.open(EXAMPLE_PICTURE))
    assert_same_objects(np.column_stack([found.boxes, found.scores, found.classes]), predict(EXAMPLE, "cpu"))


@pytest.mark.skipif(not HAS_GPU, reason="its TensorRT backend needs a GPU")
def test_it_predicts_from_an_engine_what_it_predicts_from_the_onnx_file(exported, tmp_path):
    kilnrt.build(EXAMPLE, device="cuda", effort=0).save(tmp_path / "bare.engine")
    results = [predict(engine, 0) for engine in (exported, tmp_path / "bare.engine")]
    for rows in results:
        assert_same_objects(rows, predict(EXAMPLE, "cpu"))

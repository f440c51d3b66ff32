"""The body of test_ray.py, which runs it in namespaces of its own."""

import fcntl
import json
import os
import signal
import socket
import struct
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import ray
from detectors import EXAMPLE, EXAMPLE_PICTURE
from harness import save_model, tensor_info
from onnx.helper import make_node
from package_models import DEVICE, conv_model, random
from PIL import Image
from ray import serve

import kilnrt
import kilnrt.ray

FOLDER = Path(sys.argv[1])
PICTURE = np.asarray(Image.open(EXAMPLE_PICTURE))
QUICK = {"device": DEVICE, "precision": "fp32", "effort": 0, "threads": 1}
GPUS = 0 if DEVICE == "cpu" else 0.25  # of one card, for each worker


def start_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"] and os.getpid() == 1
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def workers_named(title):
    """This process namespace holds only the cluster."""
    processes = [folder for folder in Path("/proc").iterdir() if folder.name.isdigit()]
    return [int(folder.name) for folder in processes if (folder / "cmdline").read_bytes().startswith(title)]


def assert_same_objects(records, expected):
    assert [record["label"] for record in records] == expected.labels
    np.testing.assert_allclose(np.reshape([record["box"] for record in records], (-1, 4)), expected.boxes, atol=1e-3)


def check_rows_survive_a_killed_worker():
    # A fixed batch of 3 divides no batch of Ray's, so rows are split and padded.
    engine = kilnrt.build(conv_model(FOLDER / "conv.onnx", (3, 3, 16, 16)), **QUICK)
    images, gate = random(96, 3, 16, 16), FOLDER / "killed"

    def with_images(batch):
        while batch["id"].max() >= 48 and not gate.exists():
            time.sleep(0.05)
        return batch | {"images": images[batch["id"]]}

    dataset = ray.data.range(96, override_num_blocks=12).map_batches(with_images, batch_size=None)
    rows = []
    for batch in kilnrt.ray.predict(dataset, engine, workers=2, gpus=GPUS, batch_size=8).iter_batches(
        batch_size=None, prefetch_batches=0
    ):
        if not rows:
            os.kill(workers_named(b"ray::MapWorker")[0], signal.SIGKILL)
            gate.touch()
        rows += zip(batch["id"], batch["features"], strict=True)
    assert sorted(index for index, _ in rows) == list(range(96))
    expected = np.concatenate([engine.run(part)[0] for part in np.split(images, 32)])
    for index, features in rows:
        np.testing.assert_allclose(features, expected[index], atol=1e-5)


def check_pictures(engine):
    pictures = [PICTURE, np.zeros((50, 60, 3), np.uint8), PICTURE[:200, ::-1].copy()]
    dataset = ray.data.from_items([{"id": index, "image": picture} for index, picture in enumerate(pictures)])
    rows = kilnrt.ray.predict(dataset, engine, gpus=GPUS, batch_size=2, detect={"confidence": 0.5}).take_all()
    assert len(rows) == 3
    for row in rows:
        assert_same_objects(row["detections"], kilnrt.Detector(engine, confidence=0.5).detect(pictures[row["id"]]))


def post(route, body):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:8000/{route}", body, timeout=120) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def check_requests_share_inferences():
    nodes = [
        make_node("Neg", ["x"], ["y"]),
        make_node("Div", ["x", "x"], ["ones"]),
        make_node("ReduceMean", ["ones"], ["one"], axes=[1]),
        make_node("ReduceSum", ["one"], ["count"]),
        make_node("Mul", ["one", "count"], ["batch"]),
    ]
    ports = [tensor_info("x", ["n", 2])], [tensor_info("y", ["n", 2]), tensor_info("batch", ["n", 1])]
    engine = kilnrt.build(save_model(FOLDER / "count.onnx", nodes, *ports), min_shape=(1, 2), shape=(4, 2), **QUICK)
    application = kilnrt.ray.deployment(engine, replicas=2, gpus=GPUS, batch_size=4, batch_wait=0.3)
    handle = serve.run(application, name="rows", route_prefix="/rows")

    requests = [handle.predict.remote({"x": np.float32([index, 1])}) for index in range(1, 17)]
    with pytest.raises(TypeError, match='input "x" must have the type float32, and has float64'):
        handle.predict.remote({"x": np.ones(2)}).result()
    results = [request.result() for request in requests]
    assert [result["y"].tolist() for result in results] == [[-index, -1] for index in range(1, 17)]
    assert 1 < max(result["batch"][0] for result in results) <= 4
    assert post("rows", b'{"x": [1, 2]}') == (200, {"y": [-1, -2], "batch": [1]})
    for body in (b'{"x": [1, 2, 3]}', b'{"z": 1}', b"[", b'{"x": ["a", "b"]}'):
        assert post("rows", body)[0] == 400


def check_pictures_are_served(engine):
    serve.run(kilnrt.ray.deployment(engine, gpus=GPUS, detect={}), name="pictures", route_prefix="/pictures")
    status, body = post("pictures", EXAMPLE_PICTURE.read_bytes())
    assert status == 200
    assert_same_objects(body["detections"], kilnrt.Detector(engine).detect(PICTURE))
    assert post("pictures", b"no picture")[0] == 400


start_loopback()
ray.init(
    address="local",
    num_cpus=4,
    num_gpus=int(GPUS > 0),
    include_dashboard=False,
    object_store_memory=200 << 20,
    _node_ip_address="127.0.0.1",
    _temp_dir=str(FOLDER),
)
example = kilnrt.build(EXAMPLE, **QUICK)
check_rows_survive_a_killed_worker()
check_pictures(example)
check_requests_share_inferences()
check_pictures_are_served(example)

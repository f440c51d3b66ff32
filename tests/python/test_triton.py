"""The Triton backend, in the server of nvidia-pytriton, with tritonclient."""

import base64
import importlib.util
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, kiln
from model_runner import DEVICE, assert_same
from serving_models import LOOK_UP, NETWORK, SELECTION, expected, model_of, noise

if importlib.util.find_spec("pytriton") is None:
    pytest.skip("scripts/test-serving runs these", allow_module_level=True)

from tritonclient import grpc, http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

KIND = "KIND_CPU" if DEVICE == "cpu" else "KIND_GPU"
QUICK = 'parameters [{key: "effort" value {string_value: "0"}}, {key: "precision" value {string_value: "fp32"}}]'
# The server waits until it has four rows.
IN_FOURS = "max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 20000000 }"
SMALL = 'input { name: "x" dims: [3, 8, 8] }'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, folder):
        self.models, self.log = folder / "models", folder / "log"
        self.models.mkdir()
        self.ports = {http: free_port(), grpc: free_port()}
        program = Path(importlib.util.find_spec("pytriton").origin).parent / "tritonserver/bin/tritonserver"
        arguments = [
            f"--model-repository={self.models}",
            f"--backend-directory={ROOT}/build/backends",
            "--model-control-mode=explicit",
            "--allow-metrics=false",
        ]
        for protocol, name in ((http, "http"), (grpc, "grpc")):
            arguments += [f"--{name}-address=127.0.0.1", f"--{name}-port={self.ports[protocol]}"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([program, *arguments], stdout=log, stderr=log)

    def wait_until_ready(self):
        deadline = time.monotonic() + 120
        while not all(map(listens, self.ports.values())):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)

    def client(self, protocol=grpc):
        return protocol.InferenceServerClient(f"127.0.0.1:{self.ports[protocol]}")

    def load(self, name, model, config="", build=None, instances=1):
        """With `build`, which is options of `kiln build`, it serves an engine."""
        version = self.models / name / "1"
        version.mkdir(parents=True)
        (version / "model.onnx").write_bytes(model)
        if build is not None:
            kiln("build", version / "model.onnx", "--device", DEVICE, "--precision", "fp32", "--effort", 0, *build)
            (version / "model.onnx").unlink()
        group = f"instance_group {{ kind: {KIND} count: {instances} }}"
        (version.parent / "config.pbtxt").write_text(
            f'backend: "kiln" {group} {config} {QUICK if build is None else ""}'
        )
        self.client().load_model(name)

    def infer(self, name, inputs, protocol=grpc, outputs=None):
        tensors = [
            protocol.InferInput(key, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for key, x in inputs.items()
        ]
        with self.client(protocol) as client:
            names = outputs or [each["name"] for each in self.config(name)["output"]]
            result = client.infer(name, tensors, outputs=[protocol.InferRequestedOutput(each) for each in names])
            return [result.as_numpy(each) for each in names]

    def config(self, name):
        return self.client(http).get_model_config(name)

    def statistics(self, name):
        return self.client(http).get_inference_statistics(name)["model_stats"][0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = Server(tmp_path_factory.mktemp("triton"))
    try:
        started.wait_until_ready()
        yield started
        started.process.terminate()
        assert started.process.wait(60) == 0, started.log.read_text()[-2000:]
    finally:
        started.process.kill()


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [pool.submit(*call) for call in calls]


def test_one_line_configures_a_model(server):
    (server.models / "bare" / "1").mkdir(parents=True)
    (server.models / "bare" / "1" / "model.onnx").write_bytes(NETWORK)
    (server.models / "bare" / "config.pbtxt").write_text('backend: "kiln"')
    server.client().load_model("bare")
    config = server.config("bare")
    assert config["max_batch_size"] == 4 and "dynamic_batching" in config
    ports = [(each["name"], each["data_type"], each["dims"]) for each in config["input"] + config["output"]]
    assert ports == [("x", "TYPE_FP32", [3, -1, -1]), ("y", "TYPE_FP32", [8, -1, -1]), ("mean", "TYPE_FP32", [8])]
    for protocol, shape in ((http, (1, 3, 8, 8)), (grpc, (3, 3, 21, 5))):
        x = {"x": noise(*shape)}
        assert_same(server.infer("bare", x, protocol), expected(NETWORK, x), atol=1e-4 if DEVICE == "cpu" else 1e-2)


def test_an_engine_in_a_folder_named_for_the_backend_needs_none(server):
    model = model_of("(float[2] x, float gain) => (float[2] y) { y = Mul(x, gain) }")
    server.load("first", model, build=[])
    (server.models / "first" / "config.pbtxt").unlink()
    (server.models / "first").rename(server.models / "named.kiln")
    server.client().load_model("named.kiln")
    assert server.infer("named.kiln", {"x": np.float32([1, 2]), "gain": np.float32([3])})[0].tolist() == [3, 6]


def test_an_engine_completes_its_configuration(server):
    server.load("engine", NETWORK, build=["--min-shape", "1x3x4x4", "--max-shape", "6x3x8x8"])
    assert server.config("engine")["max_batch_size"] == 6
    x = {"x": noise(5, 3, 4, 7)}
    assert_same(server.infer("engine", x, outputs=["mean"]), expected(NETWORK, x)[1:])
    with pytest.raises(InferenceServerException, match='input "x" has the shape 1x3x9x9'):
        server.infer("engine", {"x": noise(1, 3, 9, 9)})
    with pytest.raises(InferenceServerException, match="'x'"):
        server.infer("engine", {"x": noise(1, 3, 8, 8).astype(float)})


UNBATCHED = {
    "fixed": ("(float[2,3] x) => (float[2,3] y) { y = Relu(x) }", (2, 3)),
    "time": ("(float[t,3] x) => (float[t,3] y) <int64 axis = {0}> { y = CumSum(x, axis) }", (9, 3)),
    "scalar": ("(float[n,3] x) => (float y) { y = ReduceSum<keepdims=0>(x) }", (9, 3)),
}


@pytest.mark.parametrize("name", UNBATCHED)
def test_a_first_axis_that_is_no_batch_is_not_batched(server, name):
    model, x = model_of(UNBATCHED[name][0]), {"x": noise(*UNBATCHED[name][1])}
    server.load(name, model)
    assert server.config(name)["max_batch_size"] == 0
    assert_same(server.infer(name, x), [np.atleast_1d(each) for each in expected(model, x)])


def test_bfloat16_has_tritons_name(server):
    server.load("bf16", model_of("(bfloat16[n,3] x) => (float[n,3] y) { y = Cast<to=1>(x) }"))
    assert (server.config("bf16")["input"][0]["data_type"], server.config("bf16")["max_batch_size"]) == ("TYPE_BF16", 4)


def test_shapes_may_depend_on_data(server):
    server.load("selection", SELECTION)
    for x in (noise(3, 3, 8, 8), np.zeros((1, 3, 8, 8), "f")):
        assert_same(server.infer("selection", {"x": x}), expected(SELECTION, {"x": x}))


def test_requests_share_a_batch(server):
    server.load("batched", NETWORK, f"{IN_FOURS} {SMALL}")
    inputs = [{"x": noise(rows, 3, 8, 8, seed=seed)} for seed, rows in enumerate((1, 2, 1))]
    answers = at_once(
        [(server.infer, "batched", x, protocol) for x, protocol in zip(inputs, (http, grpc, http), strict=True)]
    )
    for x, answer in zip(inputs, answers, strict=True):
        assert_same(answer.result(), expected(NETWORK, x))
    counts = server.statistics("batched")
    assert (counts["inference_count"], counts["execution_count"]) == (4, 1)
    assert counts["inference_stats"]["compute_infer"]["ns"] > 0


def test_a_wrong_shape_fails_alone(server):
    server.load(
        "ragged",
        NETWORK,
        IN_FOURS + 'input { name: "x" allow_ragged_batch: true }',
        ["--min-shape", "1x3x4x4", "--max-shape", "4x3x8x8"],
    )
    inputs = [{"x": noise(1, 3, side, side, seed=seed)} for seed, side in enumerate((9, 8, 5, 8))]
    bad, *good = at_once([(server.infer, "ragged", x) for x in inputs])
    assert 'input "x" has the shape 1x3x9x9' in str(bad.exception())
    for x, answer in zip(inputs[1:], good, strict=True):
        assert_same(answer.result(), expected(NETWORK, x))


def test_a_wrong_value_fails_alone(server):
    server.load("look_up", LOOK_UP, IN_FOURS)
    inputs = [{"at": np.array([[index, 0]])} for index in (77, 1, 2, 3)]
    bad, *good = at_once([(server.infer, "look_up", x) for x in inputs])
    assert "out of range" in str(bad.exception())
    for x, answer in zip(inputs[1:], good, strict=True):
        assert_same(answer.result(), expected(LOOK_UP, x))
    counts = server.statistics("look_up")["inference_stats"]
    assert (counts["success"]["count"], counts["fail"]["count"]) == (3, 1)


def test_shared_memory_that_is_too_small_fails_alone(server):
    server.load("shared", NETWORK, f"{IN_FOURS} {SMALL}")
    x, key, room = noise(2, 3, 8, 8), f"/kiln_test_{os.getpid()}", 2 * 8 * 8 * 8 * 4
    region = shared_memory.create_shared_memory_region("region", key, 4 + x.nbytes + 2 * room)

    def infer(offset, size):
        output = grpc.InferRequestedOutput("y")
        output.set_shared_memory("region", size, offset)
        server.client().infer(
            "shared",
            [grpc.InferInput("x", list(x.shape), "FP32").set_shared_memory("region", x.nbytes, 4)],
            outputs=[output],
        )

    try:
        shared_memory.set_shared_memory_region(region, [x], 4)
        server.client().register_system_shared_memory("region", key, 4 + x.nbytes + 2 * room)
        good, bad = at_once([(infer, 4 + x.nbytes, room), (infer, 4 + x.nbytes + room, room - 4)])
        assert good.exception() is None and '"y"' in str(bad.exception())
        got = shared_memory.get_contents_as_numpy(region, np.float32, [2, 8, 8, 8], 4 + x.nbytes).copy()
        assert_same([got], expected(NETWORK, {"x": x})[:1])
    finally:
        server.client().unregister_system_shared_memory()
        shared_memory.destroy_shared_memory_region(region)


@pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")
@pytest.mark.parametrize("requests", [1, 2])
def test_tensors_may_be_in_cuda_shared_memory(server, requests):
    cupy = pytest.importorskip("cupy")
    name, x = f"cuda_{requests}", noise(4, 3, 8, 8)
    server.load(name, NETWORK, f"{IN_FOURS} {SMALL}")
    with cupy.cuda.using_allocator(None):  # a handle stands for a whole allocation
        arrays = {"x": cupy.asarray(x), "y": cupy.zeros((4, 8, 8, 8), "f")}
    cupy.cuda.runtime.deviceSynchronize()
    for key, array in arrays.items():
        handle = base64.b64encode(cupy.cuda.runtime.ipcGetMemHandle(array.data.ptr))
        server.client().register_cuda_shared_memory(key, handle, 0, array.nbytes)

    def infer(index):
        tensors = {"x": grpc.InferInput("x", [4 // requests, 3, 8, 8], "FP32"), "y": grpc.InferRequestedOutput("y")}
        for key, tensor in tensors.items():
            tensor.set_shared_memory(key, arrays[key].nbytes // requests, arrays[key].nbytes // requests * index)
        server.client().infer(name, [tensors["x"]], outputs=[tensors["y"]])

    try:
        assert [answer.exception() for answer in at_once([(infer, i) for i in range(requests)])] == [None] * requests
        assert_same([arrays["y"].get()], expected(NETWORK, {"x": x})[:1])
    finally:
        server.client().unregister_cuda_shared_memory()


REFUSED = {
    "name": ('input { name: "images" data_type: TYPE_FP32 dims: [1] }', None, 'lists the input "images"'),
    "type": ('input { name: "x" data_type: TYPE_FP16 }', None, '"x" TYPE_FP16, and the model has TYPE_FP32'),
    "rank": ('max_batch_size: 2 input { name: "x" dims: [1, 3, 8, 8] }', None, "dims leaves out the batch"),
    "batch": ("max_batch_size: 4", ["--shape", "1x3x8x8"], "max_batch_size is 4"),
    "option": ('parameters { key: "fp16" value { string_value: "1" } }', None, "no such option"),
    "late": (QUICK, ["--shape", "1x3x8x8"], "no effect on an engine"),
    "file": ('default_model_filename: "absent.kiln"', ["--shape", "1x3x8x8"], "absent.kiln"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_configuration_that_does_not_fit_is_refused(server, name):
    config, build, words = REFUSED[name]
    with pytest.raises(InferenceServerException, match=words):
        server.load(name, NETWORK, config, build)


@pytest.mark.skipif(DEVICE != "cpu", reason="it measures host memory")
def test_instances_share_weights(server):
    def megabytes():
        return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    server.load("large", model_of("(float[1,2048] x) => (float[1,4096] y) { y = MatMul(x, w) }", w=noise(2048, 4096)))
    before, config = megabytes(), server.models / "large" / "config.pbtxt"
    config.write_text(config.read_text().replace("count: 1", "count: 6"))
    server.client().load_model("large")
    assert server.config("large")["instance_group"][0]["count"] == 6
    assert megabytes() - before < 3 * 34


def test_models_load_and_unload_under_load(server):
    server.load("steady", NETWORK, f"max_batch_size: 4 {SMALL}", instances=2)
    server.load("passing", LOOK_UP)
    x, done = {"x": noise(1, 3, 8, 8)}, threading.Event()
    wanted, at = expected(NETWORK, x), {"at": np.array([[1, 2]])}

    def ask():
        answers = 0
        while not done.is_set():
            assert_same(server.infer("steady", x, outputs=["y", "mean"]), wanted)
            answers += 1
            try:
                assert_same(server.infer("passing", at, outputs=["rows"]), expected(LOOK_UP, at))
            except InferenceServerException as error:
                assert "passing" in str(error)
        return answers

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask) for _ in range(4)]
        try:
            for _ in range(4):
                server.client().unload_model("passing")
                (server.models / "steady" / "1" / "model.onnx").write_bytes(NETWORK)
                server.client().load_model("steady")
                server.client().load_model("passing")
        finally:
            done.set()
        assert sum(asker.result() for asker in askers) > 0

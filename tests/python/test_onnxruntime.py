"""The execution provider, inside ONNX Runtime's own wheel."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import conformance
import numpy as np
import onnx
import onnxruntime
import pytest
from detectors import EXAMPLE
from harness import ROOT, kiln
from model_runner import DEVICE, assert_same
from serving_models import LOOK_UP, NETWORK, SELECTION, expected, model_of, noise

from kilnrt import onnxruntime as provider

QUICK = {"device": DEVICE, "precision": "fp32", "effort": 0}
KILN, CPU = provider.NAME, "CPUExecutionProvider"
X = {"x": noise(1, 3, 8, 8)}
needs_names = pytest.mark.skipif(onnxruntime.__version__ < "1.26", reason="providers= knows no plugins")


def session_for(model, settings=None, **options):
    settings = provider.add_to(settings or onnxruntime.SessionOptions(), **QUICK | options)
    return onnxruntime.InferenceSession(model, settings, enable_fallback=0)


@pytest.fixture
def nodes_run(tmp_path):
    """Compares the results with ONNX Runtime's own, and counts each provider's nodes."""

    def count(model, *inputs, **options):
        settings = onnxruntime.SessionOptions()
        settings.enable_profiling, settings.profile_file_prefix = True, str(tmp_path / "profile")
        settings.log_severity_level = 2  # warnings, which other tests turn off for the process
        session = session_for(model, settings, **options)
        for each in inputs:
            assert_same(session.run(None, each), expected(model, each), atol=1e-4)
        events = [event for event in json.loads(Path(session.end_profiling()).read_text()) if event["cat"] == "Node"]
        nodes = {event["name"]: event["args"]["provider"] for event in events if "Memcpy" not in event["name"]}
        return Counter(nodes.values())

    return count


def engines_in(cache):
    return len(list((cache / "plans").glob("*")))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_it_takes_a_whole_detector(nodes_run):
    assert nodes_run(EXAMPLE, {"images": np.abs(noise(1, 3, 320, 320)) / 400}) == {KILN: 1}


@needs_names
def test_a_session_can_name_it_with_options():
    provider.register()
    provider.register()
    session = onnxruntime.InferenceSession(NETWORK, providers=[(KILN, QUICK), CPU])
    assert session.get_providers()[0] == KILN
    assert_same(session.run(None, X), expected(NETWORK, X))


def test_changing_shapes_need_few_engines_and_those_are_cached(nodes_run, cache):
    inputs = [
        {"x": noise(n, 3, h, w)} for n, h, w in [(1, 8, 8), (2, 9, 7), (1, 1, 1), (3, 12, 12), (4, 40, 40), (1, 8, 8)]
    ]
    assert nodes_run(NETWORK, *inputs) == {KILN: 1}
    stored = {file: file.stat().st_ino for file in (cache / "plans").iterdir()}
    assert len(stored) == 2
    assert nodes_run(NETWORK, *inputs) == {KILN: 1}
    assert {file: file.stat().st_ino for file in (cache / "plans").iterdir()} == stored


@pytest.mark.parametrize("name", ["", "x:", " x = "])
def test_a_profile_is_built_with_the_session_and_other_shapes_still_run(cache, name):
    session = session_for(NETWORK, min_shapes=name + "1x3x4x4", max_shapes=name + "4x3x16x16")
    assert engines_in(cache) == 1
    for shape, engines in [((1, 3, 4, 4), 1), ((3, 3, 16, 5), 1), ((5, 3, 4, 4), 2)]:
        assert_same(session.run(None, {"x": noise(*shape)}), expected(NETWORK, {"x": noise(*shape)}))
        assert engines_in(cache) == engines


def test_ranges_make_it_int8(tmp_path):
    (tmp_path / "model.onnx").write_bytes(NETWORK)
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples" / "x.npy", X["x"])
    kiln(
        "build",
        tmp_path / "model.onnx",
        "--shape",
        "1x3x8x8",
        "--device",
        "cpu",
        "--calibrate",
        tmp_path / "samples",
        "--save-ranges",
        tmp_path / "ranges",
    )
    got = session_for(NETWORK, precision="auto", ranges=tmp_path / "ranges").run(None, X)[0]
    assert 1e-3 < np.abs(got - expected(NETWORK, X)[0]).max() < 0.15


SPLIT = {
    "a type": (
        """(float[1,3,8,8] x) => (float[1,8,4,4] y) {
        a = Conv(x, k)  s = Cast<to=8>(a)  b = Cast<to=1>(s)  y = Conv(b, k2) }""",
        2,
        "string",
    ),
    "an operator beside a skip connection": (
        """(float[n,3,8,8] x) => (float[n,8,4,4] y) {
        a = Conv(x, k)  [odd] b = RandomNormalLike<scale=1e-9>(a)  c = Add(a, b)  y = Conv(c, k2) }""",
        2,
        'node "odd" (RandomNormalLike): Kiln lacks the operator',
    ),
    "light work between": (
        """(float[1,3,8,8] x) => (float[1,8,6,6] y) {
        a = Conv(x, k)  b = RandomNormalLike<scale=1e-9>(a)  c = Exp(b)  y = Add(a, c) }""",
        1,
        "Kiln takes 1 of 4 nodes",
    ),
    "a shape from before the cut": (
        """(float[n,3,8,8] x) => (float[n,8,4,4] y) {
        a = Conv(x, k)  size = Shape(a)  b = RandomNormalLike<scale=1e-9>(a)  c = Add(a, b)  flat = Flatten(c)
        d = Reshape(flat, size)  y = Conv(d, k2) }""",
        None,
        "RandomNormalLike",
    ),
}


@pytest.mark.parametrize("name", SPLIT)
def test_it_leaves_what_it_lacks_and_says_why(nodes_run, capfd, name):
    text, subgraphs, reason = SPLIT[name]
    counts = nodes_run(model_of(text), X)
    assert counts[CPU] and counts[KILN] and subgraphs in (None, counts[KILN])
    assert reason in capfd.readouterr().err


def test_it_leaves_shapes_that_depend_on_data(nodes_run, capfd):
    assert nodes_run(SELECTION, X, {"x": noise(2, 3, 8, 8)}) == {KILN: 1, CPU: 1}
    assert "(NonZero): its shapes depend on data" in capfd.readouterr().err


def test_it_leaves_work_without_a_fast_kernel(nodes_run, capfd):
    model = model_of("(double[64,64] x) => (double[64,64] y) { y = MatMul(x, x) }")
    assert nodes_run(model, {"x": noise(64, 64).astype(float)}) == {CPU: 1}
    assert "(MatMul): Kiln has no fast kernel" in capfd.readouterr().err


def test_a_model_that_kiln_refuses_runs_without_it(nodes_run, capfd):
    model = model_of(
        "(float[1,3,8,8] x) => (float[1,1,8,8] y) { y = Conv(x, w) }", w=np.full((1, 3, 1, 1), np.nan, "f")
    )
    assert KILN not in nodes_run(model, X)
    assert "hold NaN" in capfd.readouterr().err


def test_it_takes_a_branch_that_shapes_decide(nodes_run):
    model = model_of("""(float[n,3,8,8] x) => (float[n,8,6,6] y) <int64[1] one = {1}, float two = {2}> {
        a = Conv(x, k)  n = Shape<end=1>(x)  single = Equal(n, one)
        y = If(single) <then_branch = t () => (float[n,8,6,6] r) { r = Mul(a, two) },
                        else_branch = e () => (float[n,8,6,6] s) <float three = {3}> { s = Add(a, three) }> }""")
    assert nodes_run(model, X, {"x": noise(2, 3, 8, 8)}) == {KILN: 1}


def test_an_initializer_that_is_an_input_can_be_replaced(nodes_run):
    model = model_of(
        "(float[1,3,8,8] x, float[1] gain) => (float[1,8,6,6] y) { a = Conv(x, k)  y = Mul(a, gain) }",
        gain=np.float32([2]),
    )
    assert nodes_run(model, X, X | {"gain": np.float32([5])}) == {KILN: 1}


def test_external_weights_reach_it(nodes_run, tmp_path):
    onnx.save(onnx.load_from_string(NETWORK), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=100)
    assert nodes_run(tmp_path / "model.onnx", X) == {KILN: 1}


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("fp16", 1, 'option "fp16": Kiln has no such option'),
        ("precision", "fp8", "fp8"),
        ("device", "cuda:99", "cannot use cuda:99"),
        ("threads", "two", "whole number"),
        ("opt_shapes", "1,3,8,8", "1x3x640x640"),
        ("opt_shapes", "x:-1x3x8x8", "whole number"),
        ("ranges", "absent.cache", "absent.cache"),
    ],
)
def test_a_bad_option_is_named(option, value, words):
    with pytest.raises(Exception, match=words):
        session_for(NETWORK, **{option: value})


def test_a_shape_for_no_input_is_named(nodes_run, capfd):
    assert KILN not in nodes_run(NETWORK, X, opt_shapes="images:1x3x8x8")
    assert 'a shape is given for "images"' in capfd.readouterr().err


def test_a_failed_call_leaves_the_session_usable():
    session = session_for(LOOK_UP)
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"at": np.array([[0, 77]])})
    at = {"at": np.array([[0, 9]])}
    assert_same(session.run(None, at), expected(LOOK_UP, at))


def test_threads_share_a_session():
    session = session_for(NETWORK, threads=2)
    inputs = [{"x": noise(1 + seed % 3, 3, 4 + seed % 5 * 6, 9, seed=seed)} for seed in range(64)]
    with ThreadPoolExecutor(8) as pool:
        for each, got in zip(inputs, pool.map(lambda each: session.run(None, each), inputs), strict=True):
            assert_same(got, expected(NETWORK, each))


def test_memory_stays_flat():
    session, at = session_for(LOOK_UP), [{"at": np.zeros((rows, 2), np.int64)} for rows in (1, 2)]

    def megabytes_after(calls):
        for call in range(calls):
            session.run(None, at[call // 8 % 2])
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    assert -megabytes_after(1000) + megabytes_after(100_000) < 1


def test_node_tests_that_it_takes_are_right():
    """A session that may not fall back to the CPU exists only where Kiln takes every node."""

    def run(model, inputs):
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level, settings.intra_op_num_threads = 4, 1
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            session = session_for(model.SerializeToString(), settings, threads=1)
        except Exception as error:
            if not re.search("fallback to CPU EP|ValidateOpset|not a registered function", str(error)):
                raise
            raise conformance.RefusedError("unsupported operator: one that Kiln leaves, or the host lacks") from error
        return session.run(None, {name: np.asarray(value) for name, value in inputs.items()})

    def has_numpy_types(test):  # the host's Python package takes no others
        ports = [*test.model.graph.input, *test.model.graph.output]
        return all(port.type.tensor_type.elem_type < onnx.TensorProto.BFLOAT16 for port in ports)

    verdicts = {test.name: conformance.judge(run, test) for test in conformance.node_tests() if has_numpy_types(test)}
    assert {name: detail for name, (verdict, detail) in verdicts.items() if verdict == "wrong"} == {}
    assert sum(verdict == "passed" for verdict, _ in verdicts.values()) >= 1100, Counter(
        v for v, _ in verdicts.values()
    )


# With the stand-in driver no kernel runs, so Kiln computes on the CPU, from tensors that the session keeps on the GPU.
ON_A_GPU = """
import sys, numpy as np, onnxruntime
from kilnrt import onnxruntime as provider
from serving_models import *

provider.register()
gpu, host = [each for each in onnxruntime.get_ep_devices() if each.ep_name == provider.NAME]
settings = onnxruntime.SessionOptions()
settings.add_provider_for_devices([gpu], {"device": "cpu"})
model, x = model_of(sys.argv[1]), {"x": noise(1, 3, 8, 8)}
session = onnxruntime.InferenceSession(model, settings, enable_fallback=0)
np.testing.assert_allclose(session.run(None, x)[0], expected(model, x)[0], atol=1e-4)
"""


def test_tensors_pass_through_gpu_memory():
    paths = {"LD_LIBRARY_PATH": str(ROOT / "build/stand_in/driver"), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", ON_A_GPU, SPLIT["a type"][0]],
        env=os.environ | paths,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert "Kiln takes 2 of 4 nodes" in done.stderr and "keeps its tensors on a GPU" in done.stderr


@needs_names
@pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")
@pytest.mark.parametrize("offset", [0, 1])
def test_gpu_tensors_are_bound_on_the_callers_stream(offset):
    torch = pytest.importorskip("torch")
    provider.register()
    stream, x = torch.cuda.Stream(), noise(2, 3, 16, 16)
    session = onnxruntime.InferenceSession(
        NETWORK, providers=[(KILN, QUICK | {"user_compute_stream": stream.cuda_stream})], enable_fallback=0
    )
    staged = torch.tensor(x).cuda()
    given, result = torch.zeros(x.size + offset, device="cuda")[offset:], torch.zeros(2, 8, 16, 16, device="cuda")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, given.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, result.shape, result.data_ptr())
    torch.cuda.synchronize()
    session.run_with_iobinding(binding)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)  # work on any other stream would still see zeros
        given.copy_(staged.flatten())
    session.run_with_iobinding(binding)
    assert_same([result.cpu().numpy()], expected(NETWORK, {"x": x})[:1])

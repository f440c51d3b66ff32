"""The GPU's surroundings, on the stand-ins of tests/stand_in: no kernel runs, and no GPU is needed."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, kiln, kiln_json, save_model, tensor_info
from onnx.helper import make_node

STAND_IN = ROOT / "build" / "stand_in"
FIXTURES = ROOT / "tests" / "engine" / "fixtures"


@pytest.fixture
def machine(tmp_path):
    """Gives the environment of a machine with the stand-ins, and with the STAND_IN_ settings that are named."""

    def environment(**settings):
        return {
            "LD_LIBRARY_PATH": str(STAND_IN / "driver"),
            "KILN_NVRTC_DIR": str(STAND_IN / "nvrtc"),
            "KILN_CACHE_DIR": str(tmp_path / "cache"),
        } | {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}

    return environment


def convolutions(path, side=512, channels=32):
    nodes = [
        make_node("Conv", ["x", "first"], ["a"], "stem", pads=[1] * 4),
        make_node("Conv", ["a", "second"], ["b"], "body", pads=[1] * 4),
        make_node("Conv", ["b", "second"], ["y"], "head", pads=[1] * 4),
    ]
    constants = {"first": np.ones((channels, 3, 3, 3), "f"), "second": np.ones((channels, channels, 3, 3), "f")}
    ports = [tensor_info("x", [1, 3, side, side])], [tensor_info("y", [1, channels, side, side])]
    return save_model(path / "model.onnx", nodes, *ports, constants=constants)


def nvrtc_in(folder, release):
    major = int(release.split(".")[0])
    (folder / release).mkdir(parents=True)
    name = "libnvrtc.so.11.2" if major == 11 else f"libnvrtc.so.{major}"
    shutil.copy(STAND_IN / "nvrtc" / "libnvrtc.so.13", folder / release / name)
    return str(folder / release)


def run(model, env, *options, status=0):
    np.save(picture := model.parent / "x.npy", np.zeros((1, 3, 512, 512), "f"))
    return kiln(
        "run", model, "--input", picture, "--output-dir", model.parent / "out", *options, env=env, status=status
    )


def blocks_launched(done):
    return [int(count) for count in re.findall(r"kernel of (\d+) blocks", done.stderr)]


def python(code, env):
    env = os.environ | env | {"PYTHONPATH": str(ROOT / "build" / "python")}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(("status", "remedy"), [(803, "reboot"), (3, "forked"), (304, "/dev/nvidia"), (999, "smi")])
def test_a_failing_driver_is_named_with_its_remedy(machine, tmp_path, status, remedy):
    model, env = convolutions(tmp_path, 8), machine(status=status)
    for file in (model, FIXTURES / "cuda.kiln"):
        said = kiln("bench", file, "--duration", 0.01, env=env).stderr
        assert re.search(rf"warning: using the CPU.*error {status}.*{remedy}", said)
        assert remedy in kiln("bench", file, "--device", "cuda", env=env, status=1).stderr


@pytest.mark.parametrize("status", [34, 100])
def test_a_stub_or_a_machine_without_a_gpu_draws_no_warning(machine, tmp_path, status):
    assert "warning" not in kiln("inspect", convolutions(tmp_path, 8), env=machine(status=status)).stderr


@pytest.mark.parametrize("options", [(), ("--no-recipe",)])
def test_persistent_grids_are_sized_for_the_gpu_that_loads_them(machine, tmp_path, options):
    engine = tmp_path / "slice.kiln"
    kiln("build", convolutions(tmp_path), "-o", engine, "--effort", 0, *options, env=machine(sms=16))
    small, large = (blocks_launched(run(engine, machine(sms=sms), "--no-rebuild")) for sms in (16, 128))
    assert len(small) == 3 and max(small) <= 16 * 8
    assert min(large) >= 128 and all(count >= 4 * before for count, before in zip(large, small, strict=True))


def test_a_format_1_plan_runs_as_it_is_unless_the_gpu_is_of_another_size(machine):
    bench = ("bench", FIXTURES / "cuda.kiln", "--duration", 0.01)
    assert "nvrtc:" not in kiln(*bench, env=machine()).stderr
    assert "132 multiprocessors" in kiln(*bench, env=machine(sms=16)).stderr
    assert "nvrtc:" not in kiln(*bench, "--no-rebuild", env=machine(sms=16)).stderr


def test_an_engine_is_replanned_between_turing_cards_with_and_without_tensor_cores(machine, tmp_path):
    gtx, rtx = (machine(sm=75, name=f"NVIDIA GeForce {name}") for name in ("GTX 1650", "RTX 2060"))
    engine = tmp_path / "m.kiln"
    for builder, other, family, remark in ((gtx, rtx, "half2", "without"), (rtx, gtx, "mma", "with")):
        kiln("build", convolutions(tmp_path), "-o", engine, "--effort", 0, env=builder)
        assert f" {family}" in kiln("inspect", engine).stdout
        assert "rebuilding" not in run(engine, builder).stderr
        assert f"a GPU {remark} tensor cores" in run(engine, other).stderr


def test_summaries_name_the_precision_that_is_used(machine, tmp_path):
    env = machine(sm=75, name="NVIDIA GeForce GTX 1650")
    build = ("build", convolutions(tmp_path), "-o", engine := tmp_path / "m.kiln", "--effort", 0)
    assert kiln_json(*build, env=env)["arithmetic"] == pytest.approx({"fp16": 64 / 67, "fp32": 3 / 67}, abs=1e-4)
    assert "fp16 (arithmetic: fp32)" in kiln(*build, env=env | {"KILN_FP16_SUMS": "off"}).stdout
    assert "in fp16 (arithmetic: fp32)" in kiln("bench", engine, "--duration", 0, env=env).stdout


@pytest.mark.parametrize("target", [(), ("--target", "sm_86")])
def test_the_cache_tells_settings_of_fp16_sums_apart(machine, tmp_path, target):
    model = convolutions(tmp_path)
    for setting in ("on", "off"):
        said = kiln("inspect", model, "--effort", 0, *target, env=machine(sm=80) | {"KILN_FP16_SUMS": setting}).stdout
        assert ("mma-fp16-sums" in said) == (setting == "on")


def test_selftest_fails_a_gpu_that_computes_nothing(machine):
    options = ("--kernels", 1, "--networks", "yolov8n", "--batch", 2, "--size", 64, "--effort", 0)
    said = kiln("selftest", *options, env=machine(), status=1).stdout
    for family in ("wgmma", "mma-fp16-sums", "wmma", "half2", "dp4a", "letterbox", "masks"):
        assert re.search(rf"^\| {family} \|.* failed\*\* \|$", said, re.MULTILINE)
    assert "| right |" not in said and "- yolov8n at batch 2: its output is off" in said


def test_selftest_says_what_does_not_fit_and_what_is_missing(machine):
    options = ("--no-kernels", "--networks", "yolov8n", "--batch", 64)
    assert "| 64 | too little memory |" in kiln("selftest", *options, env=machine(free_mb=100)).stdout
    assert "needs an NVIDIA GPU" in kiln("selftest", env=machine(gpus=0), status=1).stderr
    for wrong in ("--device cpu", "--size 100", "--networks vgg", "--no-benchmark --batch 1"):
        kiln("selftest", *wrong.split(), env=machine(), status=2)


def test_the_cache_tells_gpus_apart(machine, tmp_path):
    model = convolutions(tmp_path)
    tactics = [
        [layer["tactic"] for layer in kiln_json("inspect", model, "--effort", 0, env=env)["layers"]]
        for env in (machine(sms=2), machine(), machine() | {"KILN_CACHE_MB": "0", "KILN_CACHE_DIR": str(tmp_path)})
    ]
    assert tactics[0] != tactics[1] == tactics[2]


def test_an_integrated_gpu_may_use_the_page_caches_memory(machine, tmp_path):
    build = ("build", convolutions(tmp_path), "-o", tmp_path / "m.kiln")
    assert "too little memory" in kiln(*build, env=machine(free_mb=1), status=1).stderr
    kiln(*build, env=machine(free_mb=1, integrated=1))


@pytest.mark.parametrize(
    ("target", "installed", "used"),
    [("sm_87", ["11.8-90", "12.6-90"], "11.8"), ("sm_87", ["12.6-90"], "12.6"), ("sm_72", ["11.8-90"], "11.8")],
)
def test_a_jetson_gets_a_cuda_that_its_jetpack_loads(machine, tmp_path, target, installed, used):
    for release in [*installed, "13.0-120"]:
        nvrtc_in(tmp_path / "nvrtc", release)
    env = machine(status=100) | {"KILN_NVRTC_DIR": str(tmp_path / "nvrtc" / "*")}
    said = kiln("build", convolutions(tmp_path, 8), "-o", tmp_path / "m.kiln", "--target", target, env=env).stderr
    assert set(re.findall(r"nvrtc: (\S+)", said)) == {used}


@pytest.mark.parametrize("target", ["sm_53", "sm_62"])
def test_a_jetson_that_ends_at_cuda_10_is_refused(machine, tmp_path, target):
    assert "CUDA 10.2" in kiln("build", convolutions(tmp_path, 8), "--target", target, env=machine(), status=1).stderr


def test_nvrtc_leaves_the_programs_signal_handlers_alone(machine, tmp_path):
    code = f"""import kilnrt, signal
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
kilnrt.build({str(convolutions(tmp_path, 8))!r}, effort=0)
signal.raise_signal(signal.SIGTERM)"""
    assert "handled" in python(code, machine()).stdout


def test_an_old_nvrtc_does_not_hide_one_that_knows_the_gpu(machine, tmp_path):
    nvrtc_in(tmp_path / "nvrtc", "12.4-90")
    nvrtc_in(tmp_path / "nvrtc", "12.8-120")
    env = machine(sm=120) | {"KILN_NVRTC_DIR": str(tmp_path / "nvrtc" / "*")}
    said = kiln("inspect", convolutions(tmp_path, 8), "--cuda-version", 12, "--effort", 0, env=env).stderr
    assert set(re.findall(r"nvrtc: (.*)", said)) == {"12.8 -arch=sm_120"}


@pytest.mark.parametrize(("release", "splits"), [("12.0-90", False), ("12.1-90", True)])
def test_split_k_needs_an_nvrtc_with_st_async(machine, tmp_path, release, splits):
    env = machine() | {"KILN_NVRTC_DIR": nvrtc_in(tmp_path, release)}
    layers = kiln_json("inspect", convolutions(tmp_path, 8, 512), "--cuda-version", 12, "--effort", 0, env=env)[
        "layers"
    ]
    assert layers[1]["tactic"].startswith("wgmma") and ("split" in layers[1]["tactic"]) == splits


def test_an_overflow_is_run_again_in_fp32_or_else_named(machine, tmp_path):
    model, engine = convolutions(tmp_path), tmp_path / "m.kiln"
    kiln("build", model, "-o", engine, "--effort", 0, env=machine())
    said = run(engine, machine(overflows=1)).stderr
    assert said.count("graph launched") == 2 and "--layer-precision 'stem=fp32'" in said
    kiln("build", model, "-o", engine, "--effort", 0, "--no-recipe", env=machine())
    assert re.search(r'error: .*layer "stem" passed FP16', run(engine, machine(overflows=1), status=1).stderr)


# NumPy's memory under a GPU's name, which the stand-in can use.
ON_GPU = """
import ctypes, sys, numpy as np, kilnrt
class OnGpu:
    def __init__(self, *shape):
        self.array = np.zeros(shape, "f")
    def __dlpack_device__(self):
        return 2, 0
    def __dlpack__(self, **_):
        capsule, pointer = self.array.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        ctypes.c_int32.from_address(pointer(capsule, b"dltensor") + 8).value = 2
        return capsule
engine, x, y = kilnrt.build("{}", effort=0), OnGpu(1, 3, 8, 8), OnGpu(1, 32, 8, 8)
context = kilnrt.Context(engine)
"""


def test_enqueue_joins_a_capture(machine, tmp_path):
    said = python(ON_GPU.format(convolutions(tmp_path, 8)) + "context.enqueue([x], [y], 0xCA)", machine()).stderr
    assert re.findall(r"captured kernel of \d+ blocks after (\d)", said) == ["1", "0"]  # the stem, and a chain
    assert "capture goes on after 1" in said and "graph launched" not in said


def test_a_queued_overflow_fails_the_next_call_and_widens_the_engine(machine, tmp_path):
    code = """
context.enqueue([x], [y])
try:
    context.enqueue([x], [y])
except kilnrt.Error as error:
    print(error)
context.enqueue([x], [y])
print([layer.precision for layer in engine.layers()])
"""
    printed = python(ON_GPU.format(convolutions(tmp_path, 8)) + code, machine(overflows=1)).stdout
    assert 'layer "stem" passed' in printed and "['fp32', 'fp32', 'fp16']" in printed


@pytest.mark.parametrize(("reader", "writer", "waits"), [(7, 7, False), (7, 9, True), (9, 7, True)])
def test_an_output_is_reused_only_after_its_readers(machine, tmp_path, reader, writer, waits):
    code = f"context.run(x, stream=7)[0].__dlpack__(stream={reader}); context.run(x, stream={writer})"
    said = python(ON_GPU.format(convolutions(tmp_path, 8)) + code, machine()).stderr
    assert ("device synchronized" in said) == waits


def test_every_front_end_keeps_one_layer_in_fp32(machine, tmp_path):
    model, engine, env = convolutions(tmp_path, 8), tmp_path / "m.kiln", machine()
    # Kiln's own option is the remedy for an overflow, so the layer's reader takes floats too.
    with_reader, alone = ["fp32", "fp32", "fp16"], ["fp32", "fp16"]  # two layers in FP16 are one chain
    flags = ("--fp16", "--builderOptimizationLevel=0", "--skipInference", "--precisionConstraints=obey")
    for expected, *command in (
        (with_reader, "build", model, "-o", engine, "--effort", 0, "--layer-precision", "st?m=fp32"),
        (alone, "trtexec", f"--onnx={model}", f"--saveEngine={engine}", *flags, "--layerPrecisions=stem:fp32"),
    ):
        kiln(*command, env=env)
        assert [layer["precision"] for layer in kiln_json("inspect", engine)["layers"]] == expected
    code = f"""
import kilnrt, kilnrt.tensorrt as trt
builder = trt.Builder(logger := trt.Logger(trt.Logger.ERROR))
network, config = builder.create_network(1), builder.create_builder_config()
assert trt.OnnxParser(network, logger).parse_from_file("{model}")
config.set_flag(trt.BuilderFlag.FP16)
config.builder_optimization_level = 0
network.get_layer(0).precision = trt.float32
open("{engine}", "wb").write(builder.build_serialized_network(network, config))
for engine in kilnrt.load("{engine}"), kilnrt.build("{model}", effort=0, fp32_layers=["stem"]):
    print([layer.precision for layer in engine.layers()])
"""
    assert python(code, env).stdout.splitlines() == [str(alone), str(with_reader)]

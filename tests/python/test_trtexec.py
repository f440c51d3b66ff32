"""trtexec's flags and output."""

import json
import re
import subprocess

import numpy as np
import pytest
from faulty_models import assert_same, model_of, noise, reference, saved
from harness import KILN, kiln, kiln_json

QUICK = ("--duration=0", "--warmUp=0", "--iterations=4")


def convolution(shape):
    text = f"(float[{shape}] x) => (float[a,b,c,d] y) {{ c = Conv(x, w) r = Relu(c) y = Conv(r, v) }}"
    model = model_of(13, text, w=noise(16, 3, 3, 3), v=noise(8, 16, 1, 1))
    model.graph.input[0].name = model.graph.node[0].input[0] = "input:0"
    return model


@pytest.fixture
def onnx_flag(tmp_path):
    return f"--onnx={saved(convolution('n,3,h,w'), tmp_path)}"


def trtexec(*flags, status=0):
    done = kiln("trtexec", *QUICK, *flags, status=status)
    lines = done.stdout.splitlines()
    assert lines[0].startswith("&&&& RUNNING TensorRT.trtexec")
    assert lines[-1].startswith(f"&&&& {'FAILED' if status else 'PASSED'} TensorRT.trtexec")
    assert all(re.match(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IV]\] ", line) for line in lines[1:-1])
    assert all(re.match(r"\[.{19}\] \[[WE]\] ", line) for line in done.stderr.splitlines())
    return done


def test_the_summary_agrees_with_the_exported_times(onnx_flag, tmp_path):
    flags = ("--shapes=input:0:1x3x8x8", "--iterations=20", "--percentile=50,90", "--infStreams=2", "--fp16=0")
    said = trtexec(onnx_flag, *flags, f"--exportTimes={tmp_path}/times.json").stdout
    times = sorted(query["computeMs"] for query in json.loads((tmp_path / "times.json").read_text()))
    line = re.search(r"\] GPU Compute Time: (.*)", said)[1]
    figures = {name: float(value) for name, value in re.findall(r"(\S+) = (\S+) ms", line)}
    expected = {"min": times[0], "max": times[39], "mean": np.mean(times), "median": np.median(times)}
    assert figures == pytest.approx(expected | {"percentile(50%)": times[19], "percentile(90%)": times[35]}, rel=1e-4)
    assert all(part in said for part in ("Engine built in", "Throughput: ", "This is Kiln", "DeepStream"))


def test_an_engine_is_saved_and_gives_the_right_outputs(onnx_flag, tmp_path):
    engine, picture = tmp_path / "model.engine", noise(2, 3, 6, 7)
    shapes = ("--minShapes='input:0':1x3x4x4", "--maxShapes=in*:4x3x8x8")
    built = trtexec(onnx_flag, *shapes, f"--saveEngine={engine}", "--buildOnly", "--useDLACore=0", "--workspace=16")
    assert "incomplete" in built.stderr
    assert "--useDLACore has no effect" in built.stdout and "Throughput" not in built.stdout
    picture.tofile(tmp_path / "picture.bin")
    exports = [f"--export{name}={tmp_path}/{name}.json" for name in ("Output", "Profile", "LayerInfo")]
    trtexec(
        f"--loadEngine={engine}",
        "--shapes=input:0:2x3x6x7",
        f"--loadInputs=input:0:{tmp_path}/picture.bin",
        *exports,
        "--dumpProfile",
        "--dumpOutput",
    )
    [output], profile, layers = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("Output", "Profile", "LayerInfo")
    )
    assert (output["name"], output["dimensions"]) == ("y", "2x8x4x5")
    assert_same(
        [np.reshape(output["values"], (2, 8, 4, 5))], reference(convolution("n,3,h,w"), {"input:0": picture}), 1e-3
    )
    assert profile[0] == {"count": 4}
    assert sum(layer["percentage"] for layer in profile[1:]) == pytest.approx(100)
    assert layers["Layers"] and layers["Bindings"] == ["input:0", "y"]
    assert "5x3x8x8" in trtexec(f"--loadEngine={engine}", "--shapes=input:0:5x3x8x8", status=1).stderr


def test_int8_without_ranges_is_for_timing_only(onnx_flag, tmp_path):
    engine = tmp_path / "model.engine"
    flags = (onnx_flag, "--int8", "--optShapes=input:0:2x3x8x8", f"--saveEngine={engine}")
    assert "TIMING ONLY" in trtexec(*flags).stderr
    assert "int8" in [layer["precision"] for layer in kiln_json("inspect", engine)["layers"]]
    assert "timing" in kiln("detect", engine, tmp_path / "model.onnx", status=1).stderr
    (tmp_path / "cache").write_text("TRT-8600-EntropyCalibration2\ninput:0: 3c010a14\nr: 3d800000\n")
    assert "TIMING ONLY" not in trtexec(*flags, f"--calib={tmp_path}/cache").stderr
    assert "int8" in [layer["precision"] for layer in kiln_json("inspect", engine)["layers"]]
    kiln("build", engine, "-o", wide := tmp_path / "wide.kiln", "--layer-precision", "*=fp32")
    trtexec(*flags, "--precisionConstraints=obey", "--layerPrecisions=*:fp32")
    assert {layer["precision"] for one in (engine, wide) for layer in kiln_json("inspect", one)["layers"]} == {"fp32"}


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--fp32", "Unknown option: --fp32"),
        ("--saveEngine out", "needs a value"),
        ("--int8 --calib=missing.cache", "missing.cache"),
        ("--shapes=other:1x3x8x8", "input:0"),
        ("--shapes=input:0:2x3x8x8", "Static model does not take explicit shapes"),
        ("--shapes=1x3x8x8", "name:value"),
        ("--loadEngine=a --saveEngine=b", "load and save"),
        ("--iterations=many", "--iterations"),
        ("--loadInputs=input:0:{model}.short", "has 3 bytes"),
        ("--onnx={model}.short", "Failed to parse onnx file"),
    ],
)
def test_a_failure_names_its_cause(flags, cause, tmp_path):
    model = saved(convolution("1,3,8,8"), tmp_path)
    (tmp_path / "model.onnx.short").write_bytes(b"abc")
    assert cause in trtexec(f"--onnx={model}", *flags.format(model=model).split(), status=1).stderr


def test_the_program_answers_to_its_other_name():
    said = subprocess.run([KILN.with_name("kiln-trtexec"), "--help"], capture_output=True, text=True, check=True).stdout
    assert "--saveEngine=" in said

"""trtexec's flags and output."""

import json
import re
import subprocess

import numpy as np
import pytest
from faulty_models import assert_same, model_of, noise, reference, saved
from harness import KILN, ROOT, kiln, kiln_json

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


def for_a_gpu(engine):
    done = kiln("build", engine, "--target", "sm_80", "--effort", 0, "-o", engine, status=None)
    if "nvrtc" in done.stderr.lower():
        pytest.skip("needs NVRTC")
    return engine


def convolutions_in(engine):
    return [layer["precision"] for layer in kiln_json("inspect", engine)["layers"] if "Conv" in layer["op"]]


def test_the_summary_agrees_with_the_exported_times(onnx_flag, tmp_path):
    flags = ("--shapes=input:0:1x3x8x8", "--iterations=20", "--percentile=50,90", "--infStreams=2", "--fp16=0")
    said = trtexec(onnx_flag, *flags, f"--exportTimes={tmp_path}/times.json").stdout
    times = sorted(query["computeMs"] for query in json.loads((tmp_path / "times.json").read_text()))
    line = re.search(r"\] GPU Compute Time: (.*)", said)[1]
    figures = {name: float(value) for name, value in re.findall(r"(\S+) = (\S+) ms", line)}
    expected = {"min": times[0], "max": times[39], "mean": np.mean(times), "median": np.median(times)}
    assert figures == pytest.approx(expected | {"percentile(50%)": times[19], "percentile(90%)": times[35]}, rel=1e-4)
    assert all(part in said for part in ("Engine built in", "This is Kiln", "DeepStream"))
    queries = json.loads((tmp_path / "times.json").read_text())
    wall = max(query["endD2hMs"] for query in queries) - queries[0]["startH2dMs"]
    assert float(re.search(r"Throughput: (\S+) qps", said)[1]) == pytest.approx(40_000 / wall, rel=1e-4)
    assert all(query["endEnqMs"] > query["startEnqMs"] for query in queries)


def test_a_pause_between_queries_shows_in_the_throughput(onnx_flag):
    said = trtexec(onnx_flag, "--shapes=input:0:1x3x8x8", "--idleTime=20").stdout
    assert float(re.search(r"Throughput: (\S+) qps", said)[1]) < 4 / 0.06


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


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_a_uint8_input_serves_detect_only_where_the_model_takes_bytes(layout, tmp_path):
    model, photo, engine = ROOT / "examples/shapes.onnx", ROOT / "examples/shapes.jpg", tmp_path / "model.engine"
    trtexec(f"--onnx={model}", f"--inputIOFormats=uint8:{layout}", f"--saveEngine={engine}", "--skipInference")
    for levels in ((), ("--scale", "1/255"), ("--mean", "imagenet")):
        assert "cannot hold the scaled levels" in kiln("detect", engine, photo, *levels, status=1).stderr
    assert kiln("detect", engine, photo, "--scale", 1).stdout == kiln("detect", model, photo, "--scale", 1).stdout


def test_numbered_profiles_and_io_formats_reach_the_engine(onnx_flag, tmp_path):
    engine, picture = tmp_path / "model.engine", noise(3, 3, 6, 7).astype(np.float16)
    profiles = (
        "--profile=1",
        "--minShapes=input:0:2x3x6x7",
        "--optShapes=input:0:3x3x6x7",
        "--maxShapes=input:0:4x3x6x7",
    )
    formats = ("--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:dla_linear+hwc")
    trtexec(onnx_flag, *profiles, "--profile=0", "--optShapes=input:0:1x3x8x8", *formats, f"--saveEngine={engine}")
    picture.tofile(tmp_path / "x.bin")
    flags = (f"--loadEngine={engine}", f"--loadInputs=input:0:{tmp_path}/x.bin", "--dumpOptimizationProfile")
    said = trtexec(*flags, "--useProfile=1", f"--exportOutput={tmp_path}/y.json").stdout
    assert "input:0 (profile 1): min=2x3x6x7, opt=3x3x6x7, max=4x3x6x7" in said
    [output] = json.loads((tmp_path / "y.json").read_text())
    [wanted] = reference(convolution("n,3,h,w"), {"input:0": np.float32(picture)})
    assert_same([np.reshape(output["values"], (3, 4, 5, 8))], [wanted.transpose(0, 2, 3, 1)], 2e-2)
    assert "in profile 0" in trtexec(*flags, "--shapes=input:0:3x3x6x7", status=1).stderr


def test_outputs_are_compared_and_tensors_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = saved(
        model_of(13, "(float[2,2] x) => (float[2,2] y) { r = Relu(x) y = Add(r, k) }", k=np.float32(1)), tmp_path
    )
    for name, values in {"x": [1, -2, 3, 4], "right": [2, 1, 4, 5], "wrong": [2, 1, 4, 7]}.items():
        np.float32(values).tofile(name)
    debug = ("--markDebug=r", "--saveDebugTensors=r:r.bin", "--saveAllDebugTensors=numpy,summary")
    trtexec(
        f"--onnx={model}",
        "--loadInputs=x:x",
        "--loadRefOutputs=y:right",
        "--dumpRawBindingsToFile",
        *debug,
        "--saveEngine=e",
    )
    assert np.fromfile("y.output.2.2.fp32.raw", np.float32).tolist() == [2, 1, 4, 5]
    assert np.fromfile("r.bin", np.float32).tolist() == np.load("r.npy").ravel().tolist() == [1, 0, 3, 4]
    pairs = [
        flag
        for pair, name in enumerate(["right", "wrong"])
        for flag in (f"--refPair={pair}", "--loadInputs=x:x", f"--loadRefOutputs=y:{name}")
    ]
    for algorithm, loss in {"l0": 0.25, "l1": 0.5, "l2": 1, "lInf": 2, "cos": 1 - 56 / np.sqrt(46 * 70)}.items():
        done = trtexec(
            "--loadEngine=e", *pairs, f"--accuracyAlgorithm={algorithm}", "--accuracyThreshold=0.01", status=1
        )
        assert list(map(float, re.findall(r"Accuracy loss.*: (.*)", done.stdout))) == pytest.approx([0, loss], rel=1e-4)
        assert "against wrong is above" in done.stderr

    saved(model_of(13, "(float[2,2] x) => (float[2,2] y) { r = Relu(x) y = Add(r, k) }", k=np.float32(3)), tmp_path)
    assert (
        "] 4.0 3.0 6.0 7.0"
        in trtexec("--loadEngine=e", f"--refitFromOnnx={model}", "--loadInputs=x:x", "--dumpOutput").stdout
    )


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("--int8 --layerPrecisions=*:fp32,b:int8", ["fp32", "int8", "fp32"]),
        ("--int8 --layerPrecisions=b:fp32,*:int8", ["int8", "fp32", "int8"]),
        ("--fp16 --layerPrecisions=b:fp16,*:fp32", ["fp32", "fp16", "fp32"]),
        ("--fp16 --layerPrecisions=b:fp32", ["fp16", "fp32", "fp16"]),
    ],
)
def test_a_precision_holds_for_its_layer_alone(flags, wanted, tmp_path):
    body = "a = Conv(x, w) r = Relu(a) b = Conv(r, w) s = Relu(b) y = Conv(s, w)"
    model = model_of(13, f"(float[1,32,8,8] x) => (float[1,32,2,2] y) {{ {body} }}", w=noise(32, 32, 3, 3) / 8)
    for node in model.graph.node:
        node.name = node.output[0]
    engine = tmp_path / "model.engine"
    trtexec(
        f"--onnx={saved(model, tmp_path)}",
        *flags.split(),
        "--precisionConstraints=obey",
        f"--saveEngine={engine}",
        "--skipInference",
    )
    assert convolutions_in(for_a_gpu(engine) if "--fp16" in flags else engine) == wanted


def test_a_strongly_typed_model_keeps_its_own_precisions(tmp_path):
    body = "h = Cast<to = 10>(x) a = Conv(h, v) f = Cast<to = 1>(a) y = Conv(f, w)"
    weights = noise(32, 32, 3, 3) / 8
    model = model_of(13, f"(float[1,32,8,8] x) => (float[1,32,4,4] y) {{ {body} }}", v=np.float16(weights), w=weights)
    trtexec(f"--onnx={saved(model, tmp_path)}", "--stronglyTyped", f"--saveEngine={tmp_path}/e", "--skipInference")
    assert convolutions_in(for_a_gpu(tmp_path / "e")) == ["fp16", "fp32"]


def test_bf16_is_used_on_a_cpu_that_has_it(tmp_path):
    body = "a = Conv(x, w) b = Conv(a, w) y = Conv(b, w)"
    model = model_of(13, f"(float[1,32,8,8] x) => (float[1,32,2,2] y) {{ {body} }}", w=noise(32, 32, 3, 3) / 8)
    flags = ("--bf16", "--precisionConstraints=obey", "--layerPrecisions=Conv:b:fp32", "--builderOptimizationLevel=0")
    machine = {"KILN_CPU_ISA": "amx-emulated", "CUDA_VISIBLE_DEVICES": ""}
    kiln("trtexec", f"--onnx={saved(model, tmp_path)}", *flags, f"--saveEngine={tmp_path}/e", *QUICK, env=machine)
    assert convolutions_in(tmp_path / "e") == ["bf16", "fp32", "bf16"]


def test_flags_without_an_effect_are_taken_with_a_note(tmp_path):
    listed = kiln("trtexec", "--help").stdout.partition("have no effect:")[2]
    flags = [flag + "0" * flag.endswith("=") for line in re.findall(r"(?m)^  (--.*)", listed) for flag in line.split()]
    flags = [flag for flag in flags if flag not in ("--dryRun", "--helpBuildRoute")]
    said = trtexec(f"--onnx={saved(convolution('1,3,8,8'), tmp_path)}", *flags, "--timeDeserialize").stdout
    assert said.count("has no effect") == len(flags) > 80 and "Average deserialization time" in said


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
        ("--profile=1 --optShapes=input:0:1x3x8x8", "without a gap"),
        ("--optShapes=input:0:1x3x8x8 --profile=0", "must follow"),
        ("--useProfile=1", "--useProfile"),
        ("--inputIOFormats=fp16:nchw", "chw32"),
        ("--inputIOFormats=fp16:dla_linear", "DLA"),
        ("--inputIOFormats=int8:chw", "has no range"),
        ("--outputIOFormats=fp16:chw,fp16:chw", "expected one format"),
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

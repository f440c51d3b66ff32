"""The commands' arguments, output and exit status."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import onnxruntime
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE, detect_lines, detect_rows, noise, save_picture
from harness import ROOT, kiln, kiln_json, run_model, save_model, tensor_info
from onnx.helper import make_node

NODE_NAME = "<script>\x1b[2J&"
X = np.random.default_rng(0).random((2, 3, 8, 12), np.float32)


@pytest.fixture
def model(tmp_path):
    weights = np.random.default_rng(1).standard_normal((16, 3, 3, 3)).astype(np.float32)
    nodes = [make_node("Conv", ["a=b", "w"], ["../y"], name=NODE_NAME, pads=[1] * 4)]
    infos = [tensor_info("a=b", ["n", 3, "h", "w"])], [tensor_info("../y", ["n", 16, "h", "w"])]
    return save_model(tmp_path / "m.onnx", nodes, *infos, constants={"w": weights})


@pytest.mark.sanitize
def test_run_takes_shapes_from_its_inputs(model):
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"a=b": X})
    (got,) = run_model(model, {"a=b": np.asfortranarray(X, np.float64)}, "--precision", "fp32")
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_run_keeps_its_files_in_the_folder(model, tmp_path):
    np.save(tmp_path / "x.npy", X)
    (output,) = kiln_json("run", model, "--input", tmp_path / "x.npy", "--output-dir", tmp_path / "out")["outputs"]
    assert output["file"] == str(tmp_path / "out" / "0_.._y.npy") and output["shape"] == [2, 16, 8, 12]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("a=b", X[:1], "1x3x8x12"), ("a=b", X.astype(np.int32), "int32"), ("x", X, '"a=b"')],
)
def test_run_refuses_a_wrong_input(name, value, cause, model, tmp_path):
    kiln("build", model, "--shape", "2x3x8x12")
    np.save(tmp_path / "x.npy", value)
    arguments = ["--input", f"{name}={tmp_path}/x.npy", "--output-dir", tmp_path / "out"]
    assert cause in kiln("run", tmp_path / "m.kiln", *arguments, status=1).stderr


@pytest.mark.parametrize("shape", ["a=b=2x3x8x12", "2X3X8X12", "2,3,8,12", "[2, 3, 8, 12]"])
def test_shape_spellings(shape, model):
    assert kiln_json("inspect", model, "--shape", shape)["inputs"][0]["shape"] == [2, 3, 8, 12]


def test_build_inspect_and_bench_a_profile(model, tmp_path):
    engine = tmp_path / "e"
    built = kiln_json("build", model, "-o", engine, "--min-shape", "1x3x8x8", "--max-shape", "4x3x16x8")
    said = kiln_json("inspect", engine)
    assert said["inputs"] == built["inputs"] and said["inputs"][0]["shape"] == [-1, 3, -1, 8]
    assert sum(layer["flops"] for layer in said["layers"] if layer["op"] == "Conv") == 2 * 4 * 16 * 8 * 16 * 27
    assert "\x1b" not in kiln("inspect", engine).stdout

    timed = kiln_json("bench", engine, "--shape", "1x3x8x8", "--duration", 0.01, "--profile")
    latency = timed["latency_ms"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p99"] <= latency["max"]
    assert sum(layer["flops"] for layer in timed["layers"] if layer["op"] == "Conv") == 2 * 8 * 8 * 16 * 27
    assert "4x3x16x8" in kiln("bench", engine, "--shape", "5x3x8x8", status=1).stderr
    assert "too late for --precision" in kiln("bench", engine, "--precision", "fp16", status=2).stderr
    assert "too late for --precision" in kiln("inspect", engine, "--precision", "fp16", status=2).stderr


@pytest.mark.sanitize
def test_the_report_keeps_names_as_text(model, tmp_path):
    kiln("bench", model, "--shape", "1x3x8x8", "--duration", 0, "--report", tmp_path / "r.html", "--peak-gflops", 50)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text())
    assert {"table", "circle"} <= set(tags) and not {"script", "link", "src", "href"} & set(tags)
    assert "<script>\\x1b[2J&" in "".join(texts) and "50 GFLOP/s, as given" in "".join(texts)


def test_json_keeps_names_readable_and_harmless(tmp_path):
    for name, printed in (("café 猫", "café 猫"), ("\x9b2J\u202e", "\\u009b2J\\u202e"), ("caf\udce9", "caf\ufffd")):
        assert f'"source":"{printed}"' in kiln("detect", EXAMPLE, name, "--json", status=1).stdout


def test_verify():
    assert kiln_json("verify", EXAMPLE)["passed"]
    failed = kiln_json("verify", EXAMPLE, "--tolerance", 1e-20, status=1)
    assert not failed["passed"] and failed["outputs"][0]["error"] > 0


def test_batches_give_what_single_pictures_do(tmp_path):
    dynamic = onnx.load(EXAMPLE)
    for value in (dynamic.graph.input[0], dynamic.graph.output[0]):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(dynamic, tmp_path / "m.onnx")
    plain = save_picture(tmp_path / "plain.png", noise(1, 1))
    sources = [EXAMPLE_PICTURE, plain, "missing.png", plain, EXAMPLE_PICTURE]
    lines = detect_lines(tmp_path / "m.onnx", *sources, "--batch", 3, status=1)
    count = len(detect_rows(EXAMPLE, EXAMPLE_PICTURE))
    assert [len(line.get("detections", "!")) for line in lines] == [count, 0, 1, 0, count]


def test_int8_from_pictures_and_from_saved_ranges(tmp_path):
    (folder := tmp_path / "calibration").mkdir()
    cache = tmp_path / "ranges.cache"
    assert "no pictures" in kiln("build", EXAMPLE, "-o", tmp_path / "e", "--calibrate", folder, status=1).stderr
    shutil.copy(EXAMPLE_PICTURE, folder)
    (folder / "bad.jpg").touch()
    done = kiln("build", EXAMPLE, "-o", tmp_path / "e", "--calibrate", folder, "--save-ranges", cache)
    assert "bad.jpg" in done.stderr and "int8" in done.stdout
    expected = sorted(detect_rows(EXAMPLE, EXAMPLE_PICTURE)[:, 5])
    assert sorted(detect_rows(tmp_path / "e", EXAMPLE_PICTURE)[:, 5]) == expected
    assert sorted(detect_rows(EXAMPLE, EXAMPLE_PICTURE, "--ranges", cache)[:, 5]) == expected
    done = kiln("build", EXAMPLE, "-o", tmp_path / "e", "--ranges", cache, "--scale", 1)
    assert "preprocessing gives values up to 255" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "bake m.onnx",
        "build",
        "build m.onnx --precision fp8",
        "build m.onnx --shape 1x3xHxW",
        "build m.onnx --device gpu",
        "build m.onnx --jetpack 4.6",
        "build m.onnx --layer-precision conv",
        "detect m.onnx",
        "detect m.onnx a.jpg --conf 25",
        "bench m.onnx --fast",
    ],
)
def test_wrong_usage(arguments):
    done = kiln(*arguments.split(), status=2)
    assert done.stderr.startswith("error: ") and not done.stdout


@pytest.mark.parametrize(
    ("arguments", "idle"),
    [
        ("build --conf 0.5", "--conf"),
        ("build --calibration-method entropy", "--calibration-method"),
        ("build --calibrate . --percentile 99 --calibration-method mse", "--percentile"),
        ("build --calibrate . --precision fp32", "--calibrate"),
        ("build --layer-precision *=fp16", "--layer-precision"),
        ("build --device cpu --jetpack 6", "--jetpack"),
        ("build --outputs ,", "--outputs"),
        ("run --output-dir . --mean 127", "--mean"),
        ("bench --peak-gflops 5", "--peak-gflops"),
        ("bench --no-rebuild --ignore-plans", "--no-rebuild"),
        ("verify --input x.npy --seed 1", "--seed"),
        ("detect a.jpg --classes ,", "--classes"),
        ("fix -o fixed.onnx --iou 0.7", "--iou"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(arguments, idle, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, *options = arguments.split()
    assert idle in kiln(command, model, *options, "--shape", "1x3x8x8", status=2).stderr
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize("command", ["build", "run", "detect", "eval", "bench", "inspect", "verify", "selftest"])
def test_the_manual_has_every_option(command):
    manual = (ROOT / "docs" / "cli.md").read_text()
    options = set(re.findall(r"--[a-z][a-z0-9-]+", kiln(command, "--help").stdout))
    assert options and not options - set(re.findall(r"--[a-z][a-z0-9-]+", manual))


@pytest.mark.parametrize(
    "command", ["bench", "build", "classify", "detect", "doctor", "eval", "fix", "inspect", "run", "trtexec", "verify"]
)
def test_the_examples_in_the_help_are_right_usage(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(rf"^  kiln ({command} .*)", kiln(command, "--help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        done = kiln(*example.split(), status=1)
        assert re.search("no such file|does not exist", done.stdout + done.stderr, re.IGNORECASE), example


def test_the_launcher_builds_only_after_a_change(tmp_path):
    root = tmp_path / "a checkout"
    for folder in ("cmake", "include", "src", "scripts", "build"):
        (root / folder).mkdir(parents=True)
    (root / "CMakeLists.txt").touch()
    (root / "scripts" / "build").write_text("#!/bin/sh\necho building\n")
    (root / "scripts" / "build").chmod(0o755)
    (root / "build" / "kiln").symlink_to(shutil.which("echo"))
    (tmp_path / "link").symlink_to(shutil.copy(ROOT / "kiln", root))
    (root / "build" / "kiln.stamp").touch()

    def launch():
        done = subprocess.run([tmp_path / "link", "a  b"], capture_output=True, text=True, check=True)
        return done.stdout, done.stderr

    assert launch() == ("a  b\n", "")
    later = (root / "build" / "kiln.stamp").stat().st_mtime + 1
    os.utime(root / "src", (later, later))
    assert launch() == ("a  b\n", "building\n")

"""The Python package on host arrays."""

import functools
import io
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE, detect_rows
from harness import kiln_json, save_model, tensor_info
from onnx.helper import make_node
from package_models import DEVICE, assert_close, conv_model, difference_model, kilnrt, oracle, random
from PIL import Image

QUICK = {"device": DEVICE, "precision": "fp32", "effort": 0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return conv_model(tmp_path_factory.mktemp("package") / "conv.onnx", ("n", 3, 16, 16))


@pytest.fixture(scope="module")
def engine(model):
    return kilnrt.build(model, min_shape=(1, 3, 16, 16), shape=(2, 3, 16, 16), max_shape=(4, 3, 16, 16), **QUICK)


@pytest.fixture(scope="module")
def example():
    return kilnrt.build(EXAMPLE, **QUICK)


def run_python(code, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(kilnrt.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_an_engine_describes_itself(engine):
    (images,) = engine.inputs
    assert (images.name, images.dtype, images.shape) == ("images", np.float32, (-1, 3, 16, 16))
    assert (images.min_shape[0], images.opt_shape[0], images.max_shape[0]) == (1, 2, 4)
    assert [(port.name, port.shape) for port in engine.outputs] == [
        ("features", (-1, 16, 16, 16)),
        ("means", (-1, 16, 1, 1)),
    ]
    assert engine.precision == "fp32" and engine.device.startswith(DEVICE)
    assert 2 * 2 * 16 * 16 * 32 * 27 in [layer.flops for layer in engine.layers()]
    context = kilnrt.Context(engine)
    assert context.prepare((3, 3, 16, 16)) == [(3, 16, 16, 16), (3, 16, 1, 1)]
    assert min(context.time(3)) > 0


def test_every_way_to_keep_an_engine_gives_the_same_results(model, engine, tmp_path):
    engine.save(tmp_path / "conv.kiln")
    content = engine.serialize()
    images = random(1, 3, 16, 16)
    copies = [kilnrt.load(source, device=DEVICE) for source in (tmp_path / "conv.kiln", content, memoryview(content))]
    for each in [engine, *copies, pickle.loads(pickle.dumps(engine)), kilnrt.build(model.read_bytes(), **QUICK)]:
        assert_close(each.run(images), oracle(model, images=images))
    assert_close(kilnrt.load(model, device="cpu").run({"images": images}), oracle(model, images=images))


def test_any_layout_of_an_array_will_do(model, engine):
    images = random(3, 3, 16, 16)
    unaligned = np.frombuffer(b"." + images.tobytes(), np.float32, offset=1).reshape(images.shape)
    for array in [
        np.asfortranarray(images),
        images[::-1, :, ::-1],
        np.broadcast_to(images[0], images.shape),
        unaligned,
    ]:
        assert_close(engine.run(array), oracle(model, images=array.copy()))


def test_results_outlive_later_runs_and_the_engine(model):
    engine = kilnrt.build(model, **QUICK)
    first = engine.run(random(1, 3, 16, 16))
    engine.run(random(1, 3, 16, 16, seed=1))[0][:] = 0
    del engine
    assert_close(first, oracle(model, images=random(1, 3, 16, 16)))


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32, np.int64])
def test_types_scalars_and_empty_tensors(tmp_path, shape, dtype):
    engine = kilnrt.build(difference_model(tmp_path / "m.onnx", shape, dtype), device="cpu")
    (result,) = engine.run({"b": np.full(shape, 2, dtype)[()], "a": np.full(shape, 7, dtype)})
    np.testing.assert_array_equal(result, np.full(shape, 5, dtype), strict=True)


def test_a_shape_that_depends_on_the_data(tmp_path):
    ports = [tensor_info("x", [4])], [tensor_info("places", [1, "count"], np.int64)]
    engine = kilnrt.build(
        save_model(tmp_path / "m.onnx", [make_node("NonZero", ["x"], ["places"])], *ports), device="cpu"
    )
    assert engine.run(np.float32([0, 3, 0, 1]))[0].tolist() == [[1, 3]]
    with pytest.raises(kilnrt.Error, match='output "places" must have the shape 1x4, and has 1x3'):
        kilnrt.Context(engine).enqueue([np.ones(4, np.float32)], [np.empty((1, 3), np.int64)])


@pytest.mark.parametrize(
    ("inputs", "kind", "message"),
    [
        ([np.zeros((1, 3, 16, 16))], TypeError, 'input "images" must have the type float32, and has float64'),
        ([np.zeros((1, 3, 16, 16), ">f4")], TypeError, r'input "images" must be an array of float32, .* of >f4'),
        ([[1.0]], TypeError, 'input "images" must be an array of float32, and is list'),
        ([None], TypeError, 'input "images" must be an array of float32, and is NoneType'),
        ([random(5, 3, 16, 16)], kilnrt.Error, 'input "images" has the shape 5x3x16x16, .* to 4x3x16x16'),
        ([], TypeError, r"the inputs are \['images'\], and the number given is 0"),
        ([{"image": random(1)}], TypeError, r"the inputs are \['images'\], and those given are \['image'\]"),
    ],
)
def test_a_wrong_input_is_named(engine, inputs, kind, message):
    with pytest.raises(kind, match=message):
        engine.run(*inputs)
    assert engine.run(random(1, 3, 16, 16))[1].shape == (1, 16, 1, 1)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"precision": "fp8"}, kilnrt.Error, "precision: .*fp16"),
        ({"effort": "high"}, TypeError, "effort cannot be 'high'"),
        ({"outputs": "features"}, TypeError, "outputs cannot be 'features'"),
        ({"shape": {"image": (1, 3, 16, 16)}}, kilnrt.Error, 'the model\'s inputs are "images"'),
        ({"nms": True}, TypeError, "nms must be a kilnrt.Nms"),
        ({"calibration": "photos/"}, TypeError, "calibration takes arrays"),
        ({"calibration": [np.zeros((1, 3, 16, 16))]}, kilnrt.Error, 'sample 0: input "images" has the type float64'),
        ({"calibration": []}, kilnrt.Error, "nothing to calibrate on"),
    ],
)
def test_a_wrong_option_is_named(model, options, kind, message):
    with pytest.raises(kind, match=message):
        kilnrt.build(model, device=DEVICE, **options)


def test_errors_have_a_hint_and_pickle(model):
    with pytest.raises(kilnrt.Error) as caught:
        kilnrt.load(model.read_bytes())
    assert pickle.loads(pickle.dumps(caught.value)).hint == "build an engine from it first"
    with pytest.raises(kilnrt.Error, match="TensorRT"):
        kilnrt.load(b"ftrt" + bytes(200))


def test_enqueue_writes_into_the_callers_arrays(tmp_path):
    context = kilnrt.Context(kilnrt.build(difference_model(tmp_path / "m.onnx"), device="cpu"))
    a, b, result = random(4), random(4, seed=1), np.empty(4, np.float32)
    context.enqueue([a, b], {"difference": result})
    np.testing.assert_array_equal(result, a - b)
    for output, kind, message in [
        (np.empty(3, np.float32), kilnrt.Error, 'output "difference" must have the shape 4, and has 3'),
        (np.empty(8, np.float32)[::2], kilnrt.Error, 'output "difference" is not contiguous'),
        (np.empty(4, np.float16), TypeError, 'output "difference" must have the type float32, and has float16'),
        (np.frombuffer(bytes(16), np.float32), TypeError, 'output "difference" must be a writable array'),
    ]:
        with pytest.raises(kind, match=message):
            context.enqueue([a, b], [output])


def test_threads_share_an_engine_or_a_context(model, engine):
    batches = [random(1 + seed % 4, 3, 16, 16, seed=seed) for seed in range(8)]
    expected = [oracle(model, images=images) for images in batches]
    for run in (engine.run, kilnrt.Context(engine).run):
        with ThreadPoolExecutor(4) as threads:
            for results, wanted in zip(threads.map(run, batches * 4), expected * 4, strict=True):
                assert_close(results, wanted)


def test_other_threads_run_during_an_inference(example):
    started, turns = threading.Event(), []
    images = np.zeros(example.inputs[0].opt_shape, np.float32)
    context = kilnrt.Context(example)
    other = threading.Thread(target=lambda: turns.append(started.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets the other thread go on
    try:
        other.start()
        started.set()
        assert any(context.run(images) and turns for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_ctrl_c_stops_a_build(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    # The callback is C code, so only the build itself can notice the signal in time.
    reports = io.StringIO()
    progress = functools.partial(print, file=reports)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        with pytest.raises(KeyboardInterrupt):
            kilnrt.build(EXAMPLE, device=DEVICE, effort=3, progress=progress)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert len(reports.getvalue().splitlines()) < 20


def test_progress_is_reported_and_can_end_a_build(tmp_path, monkeypatch):
    def give_up(stage, done, total):
        raise TimeoutError(f"{stage}: {done <= total}")

    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    with pytest.raises(TimeoutError, match=r"ing: True|kernels: True"):
        kilnrt.build(EXAMPLE, device=DEVICE, progress=give_up)


def test_calibration_and_ranges(model, tmp_path):
    samples = [random(1, 3, 16, 16, seed=seed) for seed in range(4)]
    engine = kilnrt.build(model, device=DEVICE, effort=0, calibration=iter(samples), method="min-max")
    assert engine.precision == "int8"
    assert engine.ranges()["images"] == pytest.approx(np.max(samples), rel=1e-3)
    (tmp_path / "ranges.txt").write_text("".join(f"{name}:{value}\n" for name, value in engine.ranges().items()))
    for each in (engine, kilnrt.build(model, device=DEVICE, effort=0, ranges=tmp_path / "ranges.txt")):
        assert "int8" in [layer.precision for layer in each.layers()]
        assert_close(each.run(samples[0]), oracle(model, images=samples[0]), 0.03)


def test_notes_go_to_the_logging_module(model, caplog):
    with caplog.at_level(logging.INFO, "kilnrt"):
        kilnrt.build(model, **QUICK)
    assert 'input "images" has the dynamic shape' in caplog.text


def test_the_detector_finds_what_the_command_does(example, tmp_path):
    picture = np.asarray(Image.open(EXAMPLE_PICTURE))
    Image.fromarray(picture).save(tmp_path / "shapes.png")
    rows = detect_rows(EXAMPLE, tmp_path / "shapes.png", "--device", DEVICE, "--precision", "fp32", "--effort", "0")
    detector = kilnrt.Detector(example)
    padded = np.pad(picture, [(3, 3), (5, 5), (0, 0)])
    results = detector.detect_batch([picture, padded[3:-3, 5:-5], Image.fromarray(picture)])
    for found in [*results, detector.detect(picture[..., ::-1], format="bgr")]:
        assert len(found) == len(rows) > 0
        np.testing.assert_allclose(np.column_stack([found.boxes, found.scores, found.classes]), rows, atol=0.06)
    only = kilnrt.Detector(example, classes=[0], traits=kilnrt.Traits(labels=list("abcde"))).detect(picture)
    assert only.labels == ["a"] * results[0].labels.count("circle") != []
    assert detector.detect(np.full((96, 64), 128, np.uint8), format="nv12").boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("frame", "kind", "message"),
    [
        (random(8, 8, 3), TypeError, "must have the type uint8, and has float32"),
        (np.zeros((3, 8, 8), np.uint8), kilnrt.Error, "frame 0 must have the shape HEIGHTxWIDTHx3, and has 3x8x8"),
        (np.zeros((0, 8, 3), np.uint8), kilnrt.Error, "frame 0"),
        (None, TypeError, "must be an array of uint8, and is NoneType"),
    ],
)
def test_a_wrong_frame_is_named(example, frame, kind, message):
    with pytest.raises(kind, match=message):
        kilnrt.Detector(example).detect(frame)


def test_doctor_and_fix(tmp_path):
    constants = {"scale": np.float32(-0.5), "zero": np.int8(0)}
    nodes = [
        make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    model = save_model(
        tmp_path / "m.onnx", nodes, [tensor_info("x", [4])], [tensor_info("y", [4])], constants=constants
    )
    findings = kilnrt.doctor(model, jetpack="5.1")
    printed = kiln_json("doctor", model, "--jetpack", "5.1", status=1)["findings"]
    assert [(one.code, one.severity, one.message) for one in findings] == [
        (one["code"], one["severity"], one["message"]) for one in printed
    ]
    report = kilnrt.fix(model, tmp_path / "fixed.onnx")
    assert {one.code for one in report.repaired} == {"bad-scale"}
    assert report.remaining == kilnrt.doctor(tmp_path / "fixed.onnx") == []
    kilnrt.fix(EXAMPLE, tmp_path / "nms.onnx", nms=kilnrt.Nms(max_detections=7), compare=False)
    assert kilnrt.build(tmp_path / "nms.onnx", device="cpu", effort=0).outputs[1].shape == (1, 7, 4)


@pytest.mark.parametrize("order", ["kilnrt, onnx, onnxruntime", "onnxruntime, onnx, kilnrt"])
def test_it_imports_beside_other_packages_and_exits_cleanly(model, order):
    code = (
        f"import sys, {order}; onnx.load(sys.argv[1]); kept = kilnrt.Context(kilnrt.build(sys.argv[1], device='cpu'))"
    )
    assert run_python(code + "; print(len(kept.time(2)))", model) == "2\n"

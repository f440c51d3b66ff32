"""The scripts that people write for TensorRT. With a GPU they run on PyTorch's device pointers."""

import json
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from detectors import fixed_detector
from harness import save_model, tensor_info
from onnx.helper import make_node
from package_models import HAS_GPU, Buffer, assert_close, conv_model, kilnrt, oracle, random

trt = pytest.importorskip("kilnrt.tensorrt")

IMAGES = random(1, 3, 16, 16)
RANGES = {"images": 1.0, "hidden": 4.0, "features": 3.0}


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.errors = []

    def log(self, severity, msg):
        if severity == trt.ILogger.Severity.ERROR:
            self.errors.append(msg)


class Script:
    """The first lines of every build script."""

    def __init__(self, model, *flags):
        self.logger = Recorder()
        self.builder = trt.Builder(self.logger)
        self.network = self.builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        self.config = self.builder.create_builder_config()
        self.config.builder_optimization_level = 0
        for flag in flags:
            self.config.set_flag(flag)
        self.parser = trt.OnnxParser(self.network, self.logger)
        self.parsed = self.parser.parse(model.read_bytes())

    def build(self):
        engine = self.builder.build_engine(self.network, self.config)
        assert engine is not None, self.logger.errors
        return engine


@pytest.fixture
def model(tmp_path):
    return conv_model(tmp_path / "conv.onnx")


def infer(engine, *inputs):
    """As scripts for TensorRT 7 and 8 do."""
    context = engine.create_execution_context()
    for index, array in enumerate(inputs):
        assert engine.binding_is_input(index) and context.set_binding_shape(index, array.shape)
    outputs = [
        Buffer(np.empty(context.get_binding_shape(index), trt.nptype(engine.get_binding_dtype(index))))
        for index in range(len(inputs), engine.num_bindings)
    ]
    buffers = [*map(Buffer, inputs), *outputs]
    assert context.execute_v2([buffer.address for buffer in buffers])
    return [output.read() for output in outputs]


def as_kiln(engine):
    return kilnrt.load(engine.serialize())


def precisions(engine):
    return [layer.precision for layer in as_kiln(engine).layers() if layer.op == "Conv"]


def test_a_build_with_a_profile_is_saved_loaded_and_run(tmp_path):
    model = conv_model(tmp_path / "open.onnx", ("n", 3, "h", "w"))
    logger = Recorder()
    assert trt.init_libnvinfer_plugins(logger, namespace="")
    with trt.Builder(logger) as builder, builder.create_network() as network, trt.OnnxParser(network, logger) as parser:
        assert parser.parse_from_file(str(model))
        assert (network.get_input(0).shape, network.get_output(1).shape) == ((-1, 3, -1, -1), (-1, 16, 1, 1))
        config, profile = builder.create_builder_config(), builder.create_optimization_profile()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
        config.set_timing_cache(config.create_timing_cache(b""), ignore_mismatch=False)
        config.set_flag(trt.BuilderFlag.FP16)
        config.builder_optimization_level = 0
        profile.set_shape("images", min=(1, 3, 8, 8), opt=(2, 3, 16, 16), max=(4, 3, 32, 32))
        config.add_optimization_profile(profile)
        with builder.build_serialized_network(network, config) as plan, open(tmp_path / "m.engine", "wb") as file:
            file.write(plan)
    with trt.Runtime(logger) as runtime:
        engine = runtime.deserialize_cuda_engine((tmp_path / "m.engine").read_bytes())

    assert (
        list(engine)
        == [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
        == ["images", "features", "means"]
    )
    assert [engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT for name in engine] == [True, False, False]
    assert trt.volume(engine.get_tensor_shape("means")) == -16
    bounds = [(1, 3, 8, 8), (2, 3, 16, 16), (4, 3, 32, 32)]
    assert engine.get_tensor_profile_shape("images", 0) == engine.get_profile_shape(0, 0) == bounds
    assert engine.get_profile_shape("images", 0) == bounds

    context = engine.create_execution_context()
    assert context.get_tensor_shape("means") == (-1, 16, 1, 1) and not context.all_binding_shapes_specified
    assert not context.execute_async_v3(0) and "not set" in logger.errors.pop()
    assert not context.set_input_shape("images", (5, 3, 8, 8)) and "(4, 3, 32, 32)" in logger.errors.pop()
    stream = pytest.importorskip("torch").cuda.Stream() if HAS_GPU else None
    for images in (random(3, 3, 8, 24), random(1, 3, 32, 32)):
        assert context.set_input_shape("images", images.shape)
        buffers = [
            Buffer(images),
            *(Buffer(np.empty(context.get_tensor_shape(name), np.float32)) for name in list(engine)[1:]),
        ]
        for name, buffer in zip(engine, buffers, strict=True):
            assert context.set_tensor_address(name, buffer.address)
        assert context.execute_async_v3(stream_handle=stream.cuda_stream if stream else 0)
        if stream:
            stream.synchronize()
        assert_close([buffer.read() for buffer in buffers[1:]], oracle(model, images=images), 0.01)
        assert_close(infer(engine, images), oracle(model, images=images), 0.01)
    assert logger.errors == []


def test_a_script_for_tensorrt_7(model):
    script = Script(model)
    script.builder.max_batch_size, script.builder.max_workspace_size = 1, 1 << 28
    engine = script.builder.build_cuda_engine(script.network)
    assert precisions(engine) == ["fp32", "fp32"]
    buffers = [
        Buffer(IMAGES),
        *(Buffer(np.empty(engine.get_binding_shape(name), np.float32)) for name in ("features", "means")),
    ]
    with engine.create_execution_context() as context:
        assert context.execute_async(batch_size=1, bindings=[buffer.address for buffer in buffers], stream_handle=0)
        assert_close([buffer.read() for buffer in buffers[1:]], oracle(model, images=IMAGES))
        assert not context.execute_v2([buffers[0].address]) and "bindings number 1" in script.logger.errors.pop()
        assert not context.execute_v2([buffers[0].address, 0, 0]) and '"features" is null' in script.logger.errors.pop()


class CacheReader(trt.IInt8EntropyCalibrator2):
    def __init__(self, cache):
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.cache = cache

    def get_batch_size(self):
        return 1

    def read_calibration_cache(self):
        return self.cache


class Feeder(trt.IInt8EntropyCalibrator2):
    def __init__(self, batches):
        super().__init__()
        self.batches, self.cache = list(batches), None

    def get_batch(self, names):
        assert names == ["images"]
        self.current = Buffer(self.batches.pop())  # ends with an IndexError, as careless scripts do
        return [self.current.address]

    def write_calibration_cache(self, cache):
        self.cache = cache.tobytes()


def test_a_calibrator_that_only_reads_a_cache(model):
    lines = [f"{name}: {struct.pack('>f', value / 127).hex()}" for name, value in RANGES.items()]
    script = Script(model, trt.BuilderFlag.INT8)
    script.config.int8_calibrator = CacheReader("\n".join(["TRT-8601-EntropyCalibration2", *lines]).encode())
    engine = script.build()
    assert as_kiln(engine).ranges() == pytest.approx(RANGES)
    assert precisions(engine)[1] == "int8"
    assert_close(infer(engine, IMAGES), oracle(model, images=IMAGES), 0.03)

    script.config.int8_calibrator = CacheReader(None)
    assert script.builder.build_engine(script.network, script.config) is None
    assert "nothing to calibrate on" in script.logger.errors.pop()


def test_a_calibrator_that_feeds_batches(tmp_path):
    model = conv_model(tmp_path / "open.onnx", ("n", 3, 16, 16))
    script = Script(model, trt.BuilderFlag.INT8)
    profile = script.builder.create_optimization_profile()
    profile.set_shape("images", (1, 3, 16, 16), (2, 3, 16, 16), (2, 3, 16, 16))
    script.config.add_optimization_profile(profile)
    batches = [random(2, 3, 16, 16, seed=seed) for seed in range(3)]
    batches[0][1, 2, 15, 15] = 1.5
    feeder = script.config.int8_calibrator = Feeder(batches)
    engine = script.build()
    assert "IndexError" in script.logger.errors.pop()
    best = kilnrt.build(model, shape=(2, 3, 16, 16), calibration=batches, device="cpu", effort=0)
    assert as_kiln(engine).ranges() == pytest.approx(best.ranges())
    assert_close(infer(engine, IMAGES), oracle(model, images=IMAGES), 0.03)

    script.config.int8_calibrator = CacheReader(feeder.cache)
    assert as_kiln(script.build()).ranges() == pytest.approx(as_kiln(engine).ranges())


def test_a_loop_that_sets_dynamic_ranges(model, tmp_path):
    (tmp_path / "ranges.json").write_text(json.dumps({"tensorrt": {"blob_range": RANGES}}))
    ranges = json.loads((tmp_path / "ranges.json").read_text())["tensorrt"]["blob_range"]
    script = Script(model, trt.BuilderFlag.INT8)
    network = script.network
    assert script.builder.build_engine(network, script.config) is None and "INT8 needs" in script.logger.errors.pop()
    assert network.get_input(0).set_dynamic_range(-1, 1)
    for index in range(network.num_layers):
        for tensor in map(network[index].get_output, range(network[index].num_outputs)):
            if tensor.name in ranges:
                tensor.dynamic_range = (-ranges[tensor.name], ranges[tensor.name])
    network.get_input(0).name = "pixels"
    engine = script.build()
    assert as_kiln(engine).ranges() == {"pixels": 1, "hidden": 4, "features": 3}
    assert precisions(engine)[1] == "int8"
    assert_close(infer(engine, IMAGES), oracle(model, images=IMAGES), 0.03)

    assert [layer.type for layer in network][:2] == [trt.LayerType.CONVOLUTION, trt.LayerType.ACTIVATION]
    network.get_layer(2).precision = trt.float16
    network.get_layer(2).set_output_type(0, trt.float16)
    assert precisions(script.build())[1] != "int8"
    network.get_layer(2).precision = trt.float32
    assert precisions(script.build())[1] == "fp32"


def test_inputs_and_outputs_can_be_changed(tmp_path):
    model = conv_model(tmp_path / "open.onnx", ("n", 3, 16, 16))
    script = Script(model)
    network = script.network
    images, features = network.get_input(0), network.get_output(0)
    images.shape, images.dtype = [2, 3, 16, 16], trt.float16
    assert features.shape == (2, 16, 16, 16)
    network.unmark_output(network.get_output(1))
    features.name, features.dtype = "hidden", trt.float16
    shuffle = network.add_shuffle(network[3].get_output(0))
    shuffle.reshape_dims, shuffle.second_transpose = (0, -1), (1, 0)
    backwards = network.add_slice(shuffle.get_output(0), (15, 0), (16, 2), (-1, 1)).get_output(0)
    network.mark_output(backwards)
    engine = script.build()
    assert list(engine)[:2] == ["images", "hidden"] and backwards.shape == shuffle.get_output(0).shape == (16, 2)
    pixels = random(2, 3, 16, 16).astype(np.float16)
    wanted, means = oracle(model, images=pixels.astype(np.float32))
    assert_close(infer(engine, pixels), [wanted.astype(np.float16), means.reshape(2, 16).T[::-1]], 2e-3)


@pytest.mark.parametrize("transposed", [False, True])
def test_nms_is_added_after_parsing(tmp_path, transposed):
    rows = np.float32([[[20, 20, 10, 10, 0.5, 0.1, 1], [21, 20, 10, 10, 1, 0.1, 0.9], [40, 40, 8, 4, 0.8, 0.5, 0]]])
    script = Script(fixed_detector(tmp_path / "head.onnx", [rows.transpose(0, 2, 1) if transposed else rows]))
    network, head = script.network, script.network.get_output(0)
    network.unmark_output(head)
    if transposed:
        shuffle = network.add_shuffle(head)
        shuffle.second_transpose = (0, 2, 1)
        head = shuffle.get_output(0)
    batch, count, columns = head.shape
    start, shape, parts = trt.Dims([0, 0, 0]), trt.Dims([batch, count, 0]), []
    for start[2], shape[2] in [(0, 4), (4, 1), (5, columns - 5)]:
        parts.append(network.add_slice(head, start, shape, trt.Dims([1, 1, 1])).get_output(0))
    scores = network.add_elementwise(parts[1], parts[2], trt.ElementWiseOperation.PROD).get_output(0)
    integers = {"background_class": -1, "max_output_boxes": 3, "box_coding": 1, "score_activation": 0}
    fields = [trt.PluginField(name, np.int32([value]), trt.PluginFieldType.INT32) for name, value in integers.items()]
    fields += [
        trt.PluginField(name, np.float32([value]), trt.PluginFieldType.FLOAT32)
        for name, value in {"score_threshold": 0.3, "iou_threshold": 0.5}.items()
    ]
    creator = trt.get_plugin_registry().get_plugin_creator("EfficientNMS_TRT", "1")
    nms = network.add_plugin_v2([parts[0], scores], creator.create_plugin("nms", trt.PluginFieldCollection(fields)))
    for index, name in enumerate(["num", "boxes", "scores", "classes"]):
        nms.get_output(index).name = name
        network.mark_output(nms.get_output(index))
    engine = script.build()
    assert [engine.get_tensor_shape(name) for name in list(engine)[1:]] == [nms.get_output(i).shape for i in range(4)]
    number, boxes, scores, classes = infer(engine, random(1, 3, 64, 64))
    assert (number.item(), classes[0, :2].tolist()) == (2, [1, 0])
    np.testing.assert_allclose(boxes[0, :2], [[16, 15, 26, 25], [36, 38, 44, 42]])
    np.testing.assert_allclose(scores[0, :2], [0.9, 0.4], rtol=1e-6)


def by_name(engine, context, **inputs):
    """As Polygraphy does: every output through an allocator."""

    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            buffers[tensor_name] = Buffer(np.zeros(size, np.uint8))
            return buffers[tensor_name].address

        def notify_shape(self, tensor_name, shape):
            shapes[tensor_name] = tuple(shape)

    buffers, shapes = {name: Buffer(array) for name, array in inputs.items()}, {}
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        if name in inputs:
            assert context.set_input_shape(name, inputs[name].shape)
            assert context.set_tensor_address(name, buffers[name].address)
        else:
            assert context.set_output_allocator(name, Allocator())
    assert context.execute_async_v3(0)
    types = {name: trt.nptype(engine.get_tensor_dtype(name)) for name in shapes}
    return [np.ndarray(shape, types[name], buffers[name].read()) for name, shape in shapes.items()]


def counting_model(folder):
    nodes = [make_node("Add", ["x", "x"], ["twice"]), make_node("NonZero", ["x"], ["at"])]
    outputs = [tensor_info("twice", [4], np.int64), tensor_info("at", [1, "count"], np.int64)]
    return save_model(folder / "m.onnx", nodes, [tensor_info("x", [4], np.int64)], outputs)


@pytest.mark.parametrize("builder", ["script", "kiln"])
@pytest.mark.parametrize(("version", "dtype"), [("8.6.1", np.int32), ("10.3.0", np.int64)])
def test_integers_are_those_of_the_reported_release(tmp_path, monkeypatch, builder, version, dtype):
    monkeypatch.setattr(trt, "__version__", version)
    model = counting_model(tmp_path)
    script = Script(model)
    assert trt.nptype(script.network.get_input(0).dtype) == dtype
    if builder == "script":
        plan = script.builder.build_serialized_network(script.network, script.config)
    else:
        plan = kilnrt.build(model, effort=0).serialize()
    engine = trt.Runtime(script.logger).deserialize_cuda_engine(plan)
    context = engine.create_execution_context()
    for values in ([0, -3, 0, 7], [0, 0, 0, 0], [1, 2, 3, 4]):
        results = by_name(engine, context, x=dtype(values))
        assert_close(results[:1], [2 * dtype(values)], 0)
        assert (results[1].dtype, results[1].tolist()) == (dtype, [np.flatnonzero(values).tolist()])
        assert context.get_tensor_shape("at") == results[1].shape


def test_an_output_without_a_bound_needs_an_allocator(tmp_path):
    nodes, constants = (
        [make_node("Range", ["zero", "end", "one"], ["y"])],
        {"zero": np.float32(0), "one": np.float32(1)},
    )
    ports = [tensor_info("end", [])], [tensor_info("y", ["count"])]
    script, end = Script(save_model(tmp_path / "m.onnx", nodes, *ports, constants=constants)), np.array(3, np.float32)
    engine = script.build()
    context, buffers = engine.create_execution_context(), [Buffer(end), Buffer(np.zeros(1, np.float32))]
    assert context.get_max_output_size("y") == -1
    assert not context.execute_v2([buffer.address for buffer in buffers]) and "allocator" in script.logger.errors.pop()
    assert by_name(engine, context, end=end)[0].tolist() == [0, 1, 2]


def test_release_10_lacks_the_calls_by_index(model, monkeypatch):
    script = Script(model)
    engine = script.build()
    monkeypatch.setattr(trt, "__version__", "10.3.0")
    assert not hasattr(engine, "num_bindings") and not hasattr(script.builder, "build_engine")
    with pytest.raises(trt.UnsupportedError, match="max_workspace_size as release 10"):
        script.config.max_workspace_size = 1 << 30
    monkeypatch.setattr(trt, "__version__", "11.0")
    with pytest.raises(ValueError, match="7 to 10"):
        Script(model)


def test_each_profile_keeps_its_own_shapes(tmp_path):
    model = conv_model(tmp_path / "open.onnx", ("n", 3, "h", "w"))
    script = Script(model)
    bounds = [[(1, 3, 16, 16), (1, 3, 24, 24), (1, 3, 32, 32)], [(2, 3, 8, 8), (3, 3, 8, 8), (4, 3, 8, 8)]]
    for index, shapes in enumerate(bounds):
        profile = script.builder.create_optimization_profile()
        profile.set_shape("images", *shapes)
        assert script.config.add_optimization_profile(profile) == index
    engine = trt.Runtime(script.logger).deserialize_cuda_engine(script.build().serialize())
    assert [engine.get_tensor_profile_shape("images", index) for index in range(2)] == bounds
    assert (engine.num_bindings, engine.get_binding_index("means [profile 1]")) == (6, 5)
    context, images = engine.create_execution_context(), random(3, 3, 8, 8)
    assert not context.set_input_shape("images", images.shape) and "profile 0" in script.logger.errors.pop()
    assert not context.set_optimization_profile_async(2, 0) and "has 2" in script.logger.errors.pop()
    assert context.set_optimization_profile_async(1, 0)
    assert not context.set_binding_shape(0, images.shape) and "as binding 3" in script.logger.errors.pop()
    assert_close(by_name(engine, context, images=images), oracle(model, images=images))

    script.config.add_optimization_profile(script.builder.create_optimization_profile())
    assert script.builder.build_engine(script.network, script.config) is None
    assert "profile 2 lacks" in script.logger.errors.pop()


def stored_as(array, planar, width):
    """NCHW in one of TensorRT's formats, from its definition."""
    batch, channels, height, columns = array.shape
    padded = np.pad(array, [(0, 0), (0, -channels % width), (0, 0), (0, 0)])
    vectors = padded.reshape(batch, -1, width, height, columns)
    return np.ascontiguousarray(vectors.transpose((0, 1, 3, 4, 2) if planar else (0, 3, 4, 1, 2)))


@pytest.mark.parametrize(
    ("name", "planar", "width"), [("HWC", False, 1), ("HWC8", False, 8), ("CHW2", True, 2), ("CHW32", True, 32)]
)
def test_inputs_and_outputs_lie_in_their_format(tmp_path, name, planar, width):
    model = conv_model(tmp_path / "open.onnx", ("n", 3, "h", 6))
    script, images = Script(model), random(2, 3, 5, 6).astype(np.float16)
    script.network.unmark_output(script.network.get_output(1))
    for tensor in (script.network.get_input(0), script.network.get_output(0)):
        tensor.dtype, tensor.allowed_formats = trt.float16, 1 << int(trt.TensorFormat[name])
    profile = script.builder.create_optimization_profile()
    profile.set_shape("images", (1, 3, 4, 6), (1, 3, 4, 6), (2, 3, 8, 6))
    script.config.add_optimization_profile(profile)
    engine = trt.Runtime(script.logger).deserialize_cuda_engine(script.build().serialize())
    assert (engine.get_tensor_format("features"), engine.get_tensor_shape("features")) == (
        trt.TensorFormat[name],
        (-1, 16, -1, 6),
    )
    assert engine.get_tensor_components_per_element("images") == width
    wanted = oracle(model, images=images.astype(np.float32))[0].astype(np.float16)
    stored = stored_as(wanted, planar, width)
    context, buffers = (
        engine.create_execution_context(),
        [Buffer(stored_as(images, planar, width)), Buffer(np.ones_like(stored))],
    )
    assert context.set_input_shape("images", images.shape) and context.get_max_output_size("features") == stored.nbytes
    assert context.execute_v2([buffer.address for buffer in buffers])
    assert_close([buffers[1].read()], [stored], 2e-3)
    vector = np.dot(context.get_tensor_strides("features"), (1, 11 // width, 3, 2))
    assert stored.reshape(-1, width)[vector, 11 % width] == wanted[1, 11, 3, 2]


def test_int8_inputs_and_outputs_are_quantized_by_their_ranges(model):
    script = Script(model)
    images, features = script.network.get_input(0), script.network.get_output(0)
    images.dtype = features.dtype = trt.int8
    images.dynamic_range = (-1, 1)
    assert script.builder.build_engine(script.network, script.config) is None
    assert '"features": it is to be INT8, and has no range' in script.logger.errors.pop()
    features.dynamic_range = (-1, 1)  # which some pass
    levels = np.round(IMAGES * 127).astype(np.int8)
    wanted = oracle(model, images=np.float32(levels / 127))[0]
    result = infer(script.build(), levels)[0]
    assert result.dtype == np.int8 and np.abs(wanted).max() > 1.1
    np.testing.assert_allclose(result, np.clip(wanted * 127, -128, 127), atol=0.51)


def test_the_inspector_the_profiler_and_the_monitor_are_told(model):
    class Listener(trt.IProfiler, trt.IProgressMonitor):
        def report_layer_time(self, layer_name, ms):
            times[layer_name] = ms

        def step_complete(self, phase_name, step):
            return False

    script, times = Script(model), {}
    engine = script.build()
    inspector, context = engine.create_engine_inspector(), engine.create_execution_context()
    layers = json.loads(inspector.get_engine_information(trt.LayerInformationFormat.JSON))["Layers"]
    assert [layer["Name"] for layer in layers] == [layer.name for layer in as_kiln(engine).layers()]
    assert json.loads(inspector.get_layer_information(1, trt.LayerInformationFormat.JSON)) == layers[1]
    assert inspector.get_layer_information(len(layers), trt.LayerInformationFormat.ONELINE) is None
    context.profiler = Listener()
    assert_close(by_name(engine, context, images=IMAGES), oracle(model, images=IMAGES))
    assert list(times) == [layer["Name"] for layer in layers] and sum(times.values()) > 0

    script.config.progress_monitor, script.config.builder_optimization_level = Listener(), 3
    assert script.builder.build_engine(script.network, script.config) is None
    assert "monitor ended the build" in script.logger.errors.pop()


def test_a_script_that_imports_tensorrt_runs_unchanged(tmp_path):
    (script := tmp_path / "script.py").write_text("import sys, tensorrt\nprint(tensorrt.__version__, *sys.argv[1:])")
    settings = os.environ | {"KILN_TENSORRT_VERSION": "10.3.0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "kilnrt.tensorrt", script, "--half"]
    assert subprocess.check_output(command, env=settings, text=True) == "10.3.0 --half\n"


def test_failures_are_logged_and_give_none_or_false(tmp_path, capsys):
    nodes = [make_node("Mystery", ["x"], ["y"], name="odd")]
    script = Script(save_model(tmp_path / "m.onnx", nodes, [tensor_info("x", [1])], [tensor_info("y", [1])]))
    assert not script.parsed and script.parser.num_errors == 1
    assert "odd" in str(script.parser.get_error(0)) and "Mystery" in str(script.parser.get_error(0))
    assert script.builder.build_serialized_network(script.network, script.config) is None
    assert "Network must have at least one output" in script.logger.errors.pop()
    assert not script.parser.parse_from_file(str(tmp_path / "absent.onnx"))
    assert "absent.onnx" in script.parser.get_error(1).desc()
    assert trt.Runtime(trt.Logger()).deserialize_cuda_engine(b"ftrt" + bytes(200)) is None
    assert "TensorRT" in capsys.readouterr().err


def test_an_engine_with_ultralytics_metadata_in_front_loads(model):
    metadata = json.dumps({"stride": 32}).encode()
    content = len(metadata).to_bytes(4, "little") + metadata + Script(model).build().serialize()
    assert_close(infer(trt.Runtime(Recorder()).deserialize_cuda_engine(content), IMAGES), oracle(model, images=IMAGES))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("trt.Refitter", "tensorrt.Refitter"),
        ("trt.BuilderFlag.REFIT", "BuilderFlag.REFIT"),
        ("script.network.add_convolution_nd", "INetworkDefinition.add_convolution_nd"),
        ("script.config.algorithm_selector = 1", "IBuilderConfig.algorithm_selector"),
        ("trt.get_plugin_registry().get_plugin_creator('YoloLayer_TRT', '1')", "YoloLayer_TRT"),
    ],
)
def test_what_is_outside_the_subset_is_named(model, code, name):
    with pytest.raises(trt.UnsupportedError, match=name):
        exec(code, {"trt": trt, "script": Script(model)})

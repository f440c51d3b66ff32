"""The Python package on PyTorch's GPU tensors."""

import ctypes
import gc

import numpy as np
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE
from harness import save_model, tensor_info
from onnx.helper import make_node
from package_models import HAS_GPU, assert_close, conv_model, difference_model, kilnrt, oracle, random
from PIL import Image

if not HAS_GPU:
    pytest.skip("needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return conv_model(tmp_path_factory.mktemp("gpu") / "conv.onnx", ("n", 3, 16, 16))


@pytest.fixture(scope="module")
def engine(model):
    return kilnrt.build(
        model, device="cuda", precision="fp32", effort=0, min_shape=(1, 3, 16, 16), shape=(4, 3, 16, 16)
    )


def on_gpu(array):
    return torch.tensor(array, device="cuda")


def on_host(outputs):
    return [torch.from_dlpack(output).cpu().numpy() for output in outputs]


def late_copy(tensor):
    """A copy that the current stream makes only after some milliseconds."""
    copy = torch.zeros_like(tensor)
    torch.cuda.synchronize()
    torch.cuda._sleep(20_000_000)
    return copy.copy_(tensor)


def test_outputs_stay_on_the_gpu_and_are_shared_without_a_copy(model, engine):
    images = random(3, 3, 16, 16)
    outputs = engine.run(on_gpu(images))
    assert outputs[0].__dlpack_device__() == (2, 0)
    first, second = torch.from_dlpack(outputs[0]), torch.from_dlpack(outputs[0])
    assert first.is_cuda and first.data_ptr() == second.data_ptr()
    assert_close(on_host(outputs), oracle(model, images=images))


def test_an_output_is_reused_only_when_nothing_holds_it(model, engine):
    context, images = kilnrt.Context(engine), random(2, 3, 16, 16)
    held = [torch.from_dlpack(output) for output in context.run(on_gpu(images))]
    others = {torch.from_dlpack(context.run(on_gpu(images * 0))[0]).data_ptr() for _ in range(4)}
    assert len(others) == 1 and held[0].data_ptr() not in others
    del context
    gc.collect()
    assert_close(on_host(held), oracle(model, images=images))


def test_one_engines_output_is_anothers_input(tmp_path):
    engine = kilnrt.build(difference_model(tmp_path / "m.onnx"), device="cuda", effort=0)
    a, b = on_gpu(np.float32([5, 6, 7, 8])), on_gpu(np.float32([1, 1, 2, 2]))
    assert on_host(engine.run(*engine.run(a, b), b))[0].tolist() == [3, 4, 3, 4]
    with pytest.raises(kilnrt.Error, match='input "b" must be on cuda:0, and is on cpu'):
        engine.run(a, b.cpu())


@pytest.mark.parametrize("own_stream", [False, True])
def test_run_waits_for_the_stream_that_makes_its_input(model, engine, own_stream):
    images = random(1, 3, 16, 16, seed=7 + own_stream)
    engine.run(on_gpu(images * 0))
    with torch.cuda.stream(torch.cuda.Stream()):
        outputs = engine.run(late_copy(on_gpu(images)), stream=torch.cuda.Stream() if own_stream else None)
    assert_close(on_host(outputs), oracle(model, images=images))


@pytest.mark.parametrize("own_stream", [False, True])
def test_run_follows_earlier_work_on_its_own_stream_and_lets_go_of_its_input(model, engine, own_stream):
    images, stream = random(2, 3, 16, 16, seed=9 + own_stream), torch.cuda.Stream() if own_stream else None
    engine.run(on_gpu(images * 0))
    allocated = torch.cuda.memory_allocated()
    with torch.cuda.stream(stream):
        outputs = engine.run(late_copy(on_gpu(np.concatenate([images * 0, images])))[2:], stream=stream)
    assert torch.cuda.memory_allocated() == allocated
    assert_close(on_host(outputs), oracle(model, images=images))


def test_what_the_library_will_not_export_is_refused_in_its_words(engine):
    images = on_gpu(random(1, 3, 16, 16))
    with pytest.raises(BufferError, match="detach"):
        engine.run(images.clone().requires_grad_())
    with pytest.raises(BufferError, match="layout"):
        engine.run(images.to_sparse())


def test_enqueue_works_in_place_on_the_callers_stream(model, engine):
    context, stream = kilnrt.Context(engine), torch.cuda.Stream()
    for images in (random(4, 3, 16, 16), random(4, 3, 16, 16, seed=1), random(1, 3, 16, 16)):
        with torch.cuda.stream(stream):
            outputs = [torch.empty(shape, device="cuda") for shape in context.prepare(images.shape)]
            context.enqueue([late_copy(on_gpu(images))], outputs, stream)
        stream.synchronize()
        assert_close(on_host(outputs), oracle(model, images=images))


def test_an_index_out_of_range_fails_the_call_that_met_it_and_no_other(tmp_path, capsys):
    import kilnrt.tensorrt as trt

    ports = [tensor_info("index", [4], np.int64)], [tensor_info("y", [4])]
    nodes, table = [make_node("Gather", ["table", "index"], ["y"])], np.float32([5, 6, 7])
    engine = kilnrt.build(save_model(tmp_path / "m.onnx", nodes, *ports, constants={"table": table}), effort=0)
    good, bad = on_gpu(np.int64([2, 0, 1, -1])), on_gpu(np.int64([2, 0, 3, 1]))
    with pytest.raises(kilnrt.Error, match="out of range in the inference"):
        engine.run(bad)
    assert on_host(engine.run(good))[0].tolist() == [7, 5, 6, 7]

    execution = trt.Runtime(trt.Logger()).deserialize_cuda_engine(engine.serialize()).create_execution_context()
    y = torch.empty(4, device="cuda")
    assert not execution.execute_v2([bad.data_ptr(), y.data_ptr()])
    assert "out of range" in capsys.readouterr().err
    assert execution.execute_v2([good.data_ptr(), y.data_ptr()]) and y.tolist() == [7, 5, 6, 7]


def test_the_detector_fails_on_the_frame_that_gives_an_index_out_of_range(tmp_path):
    nodes = [
        make_node("ReduceMax", ["images"], ["brightest"], axes=[1, 2, 3], keepdims=0),
        make_node("Round", ["brightest"], ["whole"]),
        make_node("Cast", ["whole"], ["index"], to=7),
        make_node("Gather", ["table", "index"], ["output0"]),
    ]
    table = np.zeros((1, 252, 6), np.float32)
    table[0, 0] = [32, 32, 20, 20, 1, 1]
    ports = [tensor_info("images", [1, 3, 64, 64])], [tensor_info("output0", table.shape)]
    model = save_model(tmp_path / "m.onnx", nodes, *ports, constants={"table": table})
    detector = kilnrt.Detector(kilnrt.build(model, effort=0), traits=kilnrt.Traits(head="yolov5"))
    black, white = (np.full((64, 64, 3), value, np.uint8) for value in (0, 255))
    for frames in ([white], [white] * 5):
        with pytest.raises(kilnrt.Error, match="out of range"):
            detector.detect_batch(frames)
        assert detector.detect(black).boxes.tolist() == [[22, 22, 42, 42]]


def test_half_precision_inputs_take_nothing_else(tmp_path):
    engine = kilnrt.build(conv_model(tmp_path / "half.onnx", dtype=np.float16), device="cuda", effort=0)
    images = random(1, 3, 16, 16)
    with pytest.raises(TypeError, match='input "images" must have the type float16, and has float32'):
        engine.run(on_gpu(images))
    expected = [output.astype(np.float16) for output in oracle(conv_model(tmp_path / "float.onnx"), images=images)]
    assert_close(on_host(engine.run(on_gpu(images).half())), expected, 0.01)


def test_a_wrong_device_or_layout_is_named(model, engine):
    images = on_gpu(random(1, 3, 16, 16))
    with pytest.raises(kilnrt.Error, match='input "images" must be on cpu, and is on cuda:0'):
        kilnrt.build(model, device="cpu", effort=0).run(images)
    with pytest.raises(kilnrt.Error, match='input "images" is not contiguous'):
        engine.run(images.transpose(2, 3))
    with pytest.raises(kilnrt.Error, match='output "features" must be on cuda:0, and is on cpu'):
        kilnrt.Context(engine).enqueue([images], [torch.empty(1, 16, 16, 16), torch.empty(1, 16, 1, 1)])
    assert_close(engine.run(images.cpu().pin_memory()), oracle(model, images=images.cpu().numpy()))


def test_the_detector_reads_frames_on_the_gpu():
    detector = kilnrt.Detector(kilnrt.build(EXAMPLE, device="cuda", effort=0))
    picture = np.asarray(Image.open(EXAMPLE_PICTURE))
    expected = detector.detect(picture)
    crop = on_gpu(np.pad(picture, [(3, 3), (5, 5), (0, 0)]))[3:-3, 5:-5]
    with torch.cuda.stream(torch.cuda.Stream()):
        results = detector.detect_batch([late_copy(on_gpu(picture)), crop])
    for found in results:
        assert found.labels == expected.labels != []
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.5)


def test_a_tensorrt_engine_lives_in_the_scripts_own_cuda_context(engine):
    import kilnrt.tensorrt as trt

    driver, context, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t
    arrays = [np.ones(port.opt_shape, port.dtype) for port in engine.inputs]
    expected = engine.run(*arrays)
    arrays += map(np.zeros_like, expected)
    assert driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    try:
        execution = trt.Runtime(trt.Logger()).deserialize_cuda_engine(engine.serialize()).create_execution_context()
        assert all(execution.set_input_shape(port.name, port.opt_shape) for port in engine.inputs)
        copies = [(ctypes.c_void_p(), ctypes.c_void_p(array.ctypes.data), size(array.nbytes)) for array in arrays]
        for device, host, count in copies:
            assert driver.cuMemAlloc_v2(ctypes.byref(device), count) == driver.cuMemcpyHtoD_v2(device, host, count) == 0
        assert execution.execute_v2([device.value for device, _, _ in copies])
        assert all(driver.cuMemcpyDtoH_v2(host, device, count) == 0 for device, host, count in copies)
        del execution
    finally:
        driver.cuCtxDestroy_v2(context)
    assert_close(arrays[len(engine.inputs) :], expected)


def test_a_tensorrt_script_that_changes_its_cuda_context_is_told_what_to_do(engine, capsys):
    import kilnrt.tensorrt as trt

    loaded = trt.Runtime(trt.Logger()).deserialize_cuda_engine(engine.serialize())
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    try:
        assert loaded.create_execution_context() is None
    finally:
        driver.cuCtxDestroy_v2(context)
    assert "pycuda.autoprimaryctx" in capsys.readouterr().err
    assert loaded.create_execution_context() is not None

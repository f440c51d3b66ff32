"""Small faulty models, and the round that each makes: doctor, fix, doctor again, ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime as ort
from harness import kiln_json
from onnx import helper, numpy_helper, parser

ort.set_default_logger_severity(4)


def model_of(opset, text, metadata=None, functions="", **constants):
    """`text` is a graph in ONNX's syntax, less its name. Python's integers become int64, and its floats float32."""
    domains = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    model = parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]> graph {text} {functions}")
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    helper.set_model_props(model, metadata or {})
    return model


def saved(model, folder, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def input_types(model):
    return {i.name: helper.tensor_dtype_to_np_dtype(i.type.tensor_type.elem_type) for i in model.graph.input}


def inputs_for(model, **sizes):
    """Floats of either sign, any bytes, and small wider integers. `sizes` are those of the dynamic axes."""
    inputs = {}
    for seed, (info, dtype) in enumerate(zip(model.graph.input, input_types(model).values(), strict=True)):
        values = noise(*(sizes.get(d.dim_param, d.dim_value) for d in info.type.tensor_type.shape.dim), seed=seed)
        spread = {"u": np.abs(values) * 80 % 256, "i": values * 20, "b": values > 0}.get(dtype.kind, values * 2)
        inputs[info.name] = np.asarray(spread).astype(dtype)
    return inputs


def reference(model, inputs):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, {name: inputs[name].astype(dtype) for name, dtype in input_types(model).items()})


def assert_same(got, expected, tolerance=1e-4):
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=tolerance, atol=tolerance)


def operators(model):
    return [node.op_type for node in model.graph.node]


def constants_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def findings(path, *options, status=None):
    """The doctor's findings by code; the first of each."""
    return {f["code"]: f for f in reversed(kiln_json("doctor", path, *options, status=status)["findings"])}


def fixed(path, *options, status=0):
    """The valid model that fix writes, and its report."""
    before, result = path.read_bytes(), path.with_name("fixed.onnx")
    report = kiln_json("fix", path, "-o", result, *options, status=status)
    assert path.read_bytes() == before
    model = onnx.load(result)
    onnx.checker.check_model(model, full_check=status == 0)
    return model, report


def repaired(model, folder, release, code, sound=None, inputs=None, is_compared=True, **sizes):
    """The model after its round, in which it has `code` at first and then computes what `sound`, or it, did.

    `is_compared` says that Kiln can evaluate the original, and so that fix compares the two itself.
    """
    path, options = saved(model, folder), ("--tensorrt", release) if release else ()
    finding = findings(path, *options)[code]
    assert finding["repairable"] and finding["message"] and "kiln fix" in finding["remedy"]
    result, report = fixed(path, *options)
    assert code not in findings(folder / "fixed.onnx", *options, status=0)
    assert [o.name for o in result.graph.output] == [o.name for o in model.graph.output]
    inputs = inputs or inputs_for(model, **sizes)
    assert_same(reference(result, inputs), reference(sound or model, inputs))
    if sound is None and is_compared:
        assert report["comparisons"] and all(c["largest_difference"] < 1e-3 for c in report["comparisons"])
    return result

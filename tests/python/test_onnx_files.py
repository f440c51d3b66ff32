"""Reading and writing ONNX files, and saying what a file is when it is no model."""

import io
import pickle
import struct
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from harness import KILN, kiln, run_model, save_model, tensor_info
from model_runner import assert_same, onnx_runtime
from onnx import TensorProto, helper, numpy_helper, parser

WEIGHTS = np.arange(300, dtype=np.float32)
X = {"x": np.ones(300, np.float32)}


def adder(path):
    ports = [[tensor_info(name, [300])] for name in "xy"]
    return save_model(path, [helper.make_node("Add", ["x", "w"], ["y"])], *ports, constants={"w": WEIGHTS})


def refusal(path):
    done = kiln("build", path, "-o", path.with_name("out.kiln"), "--device", "cpu", status=1)
    assert path.name in done.stderr
    return done.stderr.replace(str(path), "")


def rewritten(model, folder, *options):
    onnx.save(model, folder / "in.onnx")
    subprocess.run([KILN.with_name("rewrite_model"), folder / "in.onnx", folder / "out.onnx", *options], check=True)
    return onnx.load(folder / "out.onnx")


def test_writing_keeps_every_field(tmp_path):
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "own": 2], producer_name: "p",
        producer_version: "1", domain: "d", model_version: 3, doc_string: "about", metadata_props: ["k": "v"]>
        g (float[n, ?, 0] x, seq(int64[2]) list, bool flag, float[] any) => (float[n] y) <float[2] between> {
            ["call"] between = own.F<i=0, f=0.0, s="", is=[1, -2], fs=[0.5], ss=["a", "b"]>(x, , flag)
            y = If(flag) <then_branch = a () => (float t) { t = Relu(x) }, else_branch = b () => (float x) {}> }
        <domain: "own", opset_import: ["": 18], doc_string: "f">
        F <i, f: float = 1.5> (a) => (b) { b = LeakyRelu<alpha: float = @f>(a) }""")
    graph = model.graph
    graph.doc_string = graph.node[0].doc_string = graph.input[0].doc_string = graph.node[0].attribute[0].doc_string = (
        "x"
    )
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.initializer.extend(
        [
            numpy_helper.from_array(np.array(3, np.float16), "half"),
            numpy_helper.from_array(np.zeros((0, 2), np.int64), "empty"),
            helper.make_tensor("words", TensorProto.STRING, [2], [b"a", b"b"]),
            helper.make_tensor("nibbles", TensorProto.INT4, [4], b"\x80\x3f", raw=True),
        ]
    )
    graph.node[0].attribute.append(helper.make_attribute("type", graph.input[1].type))
    graph.quantization_annotation.add(tensor_name="x")
    for node in (*graph.node, *model.functions[0].node, *graph.node[1].attribute[0].g.node):
        for field in ("domain", "overload"):
            if not getattr(node, field):
                node.ClearField(field)
    assert rewritten(model, tmp_path) == model


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "uint16", "int32", "int64", "uint32", "uint64", "bool"]
)
def test_elements_stored_as_lists_are_read(tmp_path, dtype):
    values = np.array([[0, 1, 100], [-3, 2, 1]]).astype(dtype)
    model = onnx.load(adder(tmp_path / "model.onnx"))
    model.graph.initializer[0].CopyFrom(
        helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [2, 3], values)
    )
    assert not model.graph.initializer[0].raw_data
    assert_same([numpy_helper.to_array(rewritten(model, tmp_path).graph.initializer[0])], [values], 0, 0)


def test_inlined_functions_compute_the_same(tmp_path):
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[300] x) => (float[300] y) { t = own.Outer(x)  y = own.Outer(t) }
        <domain: "own", opset_import: ["": 18]> Inner (a) => (b) { t = Sin(a)  b = Add(t, a) }
        <domain: "own", opset_import: ["own": 1]> Outer (a) => (b) { t = own.Inner(a)  b = own.Inner(t) }""")
    flat = rewritten(model, tmp_path, "inline")
    onnx.checker.check_model(flat)
    assert [node.op_type for node in flat.graph.node] == ["Sin", "Add"] * 4
    assert_same(onnx_runtime(flat, X), onnx_runtime(model, X))


def with_external_weights(folder, location, offset=0):
    folder.mkdir(exist_ok=True)
    model = onnx.load(adder(folder / "model.onnx"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "placeholder", offset)
    model.graph.initializer[0].external_data[0].value = location
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.sanitize
@pytest.mark.parametrize("offset", [0, 3])
def test_external_weights_are_read(tmp_path, offset):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "w.bin").write_bytes(bytes(offset) + WEIGHTS.tobytes() + b"more")
    assert_same(run_model(with_external_weights(tmp_path, "parts/w.bin", offset), X, "--device", "cpu"), [WEIGHTS + 1])


@pytest.mark.sanitize
def test_external_weights_must_be_whole_and_inside_the_folder(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "w.bin"
    outside.write_bytes(WEIGHTS.tobytes())
    assert '"w.bin" is missing' in refusal(with_external_weights(folder, "w.bin"))
    (folder / "link.bin").symlink_to(outside)
    for location in ("../w.bin", str(outside), "link.bin", "a/../../w.bin"):
        assert "outside the model's folder" in refusal(with_external_weights(folder, location))
    (folder / "short.bin").write_bytes(bytes(10))
    assert "cut short at byte 10" in refusal(with_external_weights(folder, "short.bin"))
    assert "cut short" in refusal(with_external_weights(folder, "short.bin", offset=2**62))


def archive(member):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        file.writestr(member, b"x")
    return content.getvalue()


NOT_MODELS = {
    "empty": b"",
    "web page": b"\n\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "PyTorch checkpoint,": archive("best/data.pkl"),
    "pickle": pickle.dumps({"model": 1}, 2),
    "ZIP archive": archive("model.onnx"),
    "a TensorRT engine": b"ftrt" + bytes(range(256)),
    "TensorRT engine": struct.pack("<i", 2) + b"{}ftrt" + bytes(range(256)),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(range(256)),
    "text file": b"Entry not found",
    "starts with zeros": bytes(5000),
    "this is not an ONNX model": bytes(range(255, 0, -1)),
}


@pytest.mark.sanitize
@pytest.mark.parametrize("cause", NOT_MODELS)
def test_what_is_no_model_is_named(tmp_path, cause):
    (tmp_path / "model.onnx").write_bytes(NOT_MODELS[cause])
    assert cause in refusal(tmp_path / "model.onnx")


@pytest.mark.sanitize
def test_a_file_cut_anywhere_is_said_to_be(tmp_path):
    path = adder(tmp_path / "model.onnx")
    whole = path.read_bytes()
    for size in (1, 2, 3, 4, 600, *range(len(whole) - 8, len(whole))):
        path.write_bytes(whole[:size])
        said = refusal(path)
        assert f"at byte {size}" in said or "cut short" in said


@pytest.mark.sanitize
def test_weights_that_do_not_fill_their_shape_are_refused(tmp_path):
    model = onnx.load(adder(tmp_path / "model.onnx"))
    model.graph.initializer[0].dims[0] = 2**40
    onnx.save(model, tmp_path / "model.onnx")
    assert "but 1200 are stored" in refusal(tmp_path / "model.onnx")

"""What Kiln lacks is no fault of TensorRT's: the file is examined, and doctor says what it could not check."""

import numpy as np
import onnx
import pytest
from faulty_models import constants_of, findings, fixed, model_of, operators, saved
from harness import kiln
from onnx import TensorProto, helper

X = "(float[n,4] x) => (float[n,4] y)"


def with_constant(model, name, data_type, shape):
    model.graph.initializer.append(helper.make_tensor(name, data_type, shape, np.ones(shape).ravel() * (name != "z")))
    return model


def quantized(data_type):
    body = "{ q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    return with_constant(model_of(21, X + body, s=0.5), "z", data_type, [])


def bfloat16_layer(ending="y = Cast<to=1>(m)"):
    model = model_of(17, f"(bfloat16[n,3] x) => (float[n,4] y) {{ m = MatMul(x, w) {ending} }}")
    return with_constant(model, "w", TensorProto.BFLOAT16, [3, 4])


def bfloat16_scale():
    body = "h = Cast<to=16>(x) q = QuantizeLinear(h, s, z) d = DequantizeLinear(q, s, z) y = Cast<to=1>(d)"
    return with_constant(model_of(19, f"{X} {{ {body} }}", z=np.int8(0)), "s", TensorProto.BFLOAT16, [])


TYPES = [
    ("bfloat16", bfloat16_layer(), "8.6", "10.0"),
    ("bfloat16", bfloat16_scale(), "8.6", "10.3"),
    ("float8e4m3fn", quantized(TensorProto.FLOAT8E4M3FN), "8.6", "10.0"),
    ("int4", quantized(TensorProto.INT4), "9.3", "10.0"),
    ("float8e5m2", quantized(TensorProto.FLOAT8E5M2), "11.1", None),
]


@pytest.mark.parametrize(("name", "model", "lacking", "having"), TYPES, ids=[row[0] for row in TYPES])
def test_a_type_is_a_fault_only_where_the_release_lacks_it(name, model, lacking, having, tmp_path):
    path = saved(model, tmp_path)
    assert name in findings(path, "--tensorrt", lacking, status=1)["missing-type"]["message"]
    if having:
        found = findings(path, "--tensorrt", having, status=0)
        assert list(found) == (["not-checked"] if name == "int4" else [])
        assert all(name in finding["message"] for finding in found.values())


@pytest.mark.parametrize("data_type", [TensorProto.FLOAT8E4M3FN, TensorProto.INT8])
def test_scales_are_checked_in_bfloat16_and_for_fp8(data_type, tmp_path):
    body = "h = Cast<to=16>(x) q = QuantizeLinear(h, s, z) d = DequantizeLinear(q, s, z) y = Cast<to=1>(d)"
    model = with_constant(model_of(21, f"{X} {{ {body} }}"), "z", data_type, [])
    model.graph.initializer.append(helper.make_tensor("s", TensorProto.BFLOAT16, [], [-0.5]))
    _, report = fixed(saved(model, tmp_path), "--tensorrt", "10.3")
    assert [finding["code"] for finding in report["repaired"]] == ["bad-scale"]
    assert report["comparisons"] and all(c["largest_difference"] == 0 for c in report["comparisons"])


def test_faults_behind_such_a_type_are_found_and_repaired(tmp_path):
    model = bfloat16_layer("s = Shape<start=1>(m) k = Sub(s, s) r = ReduceSum(m, k) t = Trilu(r) y = Cast<to=1>(t)")
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    result, report = fixed(saved(model, tmp_path), "--tensorrt", "10.3")
    assert {finding["code"] for finding in report["repaired"]} == {"computed-constant", "wrong-result"}
    assert constants_of(result)["w"].tobytes() == constants_of(model)["w"].tobytes()


def test_a_value_of_a_type_that_kiln_lacks_is_never_folded(tmp_path):
    model = with_constant(model_of(21, X + "{ a = Cast<to=7>(w) y = ReduceSum(x, a) }"), "w", TensorProto.INT4, [1])
    finding = findings(saved(model, tmp_path), "--tensorrt", "10.3", status=1)["computed-constant"]
    assert not finding["repairable"] and "Kiln cannot evaluate" in finding["message"]


def test_an_operator_that_only_kiln_lacks_is_a_note(tmp_path):
    path = saved(model_of(13, X + "{ r = RandomUniformLike(x) y = Add(x, r) }"), tmp_path)
    for options in ((), ("--tensorrt", "10.3")):
        [finding] = findings(path, *options, status=0).values()
        assert (finding["code"], finding["severity"], finding["node"]) == ("not-checked", "note", "RandomUniformLike:r")


def test_an_input_that_is_no_tensor_is_examined(tmp_path):
    path = saved(model_of(13, "(seq(float[4]) s) => (float[4] y) { y = SequenceAt(s, i) }", i=0), tmp_path)
    assert list(findings(path, "--tensorrt", "10.3", status=1)) == ["sequence"]


@pytest.mark.parametrize(
    ("name", "release", "code"),
    [
        ("CropAndResize", "10.3", "stock-plugin"),
        ("CropAndResize", "11.0", "missing-plugin"),
        ("ModulatedDeformConv2d", "8.5", "missing-plugin"),
        ("ModulatedDeformConv2d", "8.6", "stock-plugin"),
        ("Invented_TRT", "10.3", "plugin-needed"),
        ("Invented", "10.3", "missing-operator"),
    ],
)
def test_the_stock_plugins_of_a_release_are_known(name, release, code, tmp_path):
    path = saved(model_of(13, X + f"{{ y = local.{name}(x) }}"), tmp_path)
    assert list(findings(path, "--tensorrt", release, status=int(code.startswith("missing")))) == [code]
    kiln("fix", path, "-o", tmp_path / "fixed.onnx", "--tensorrt", release, status=int(code.startswith("missing")))
    assert operators(onnx.load(tmp_path / "fixed.onnx")) == [name]


def test_the_verdict_claims_no_more_than_the_rules_know(tmp_path):
    path = saved(model_of(13, X + "{ y = Relu(x) }"), tmp_path)
    said = kiln("doctor", path, "--tensorrt", "10.3").stdout
    assert "no known faults" in said and "TensorRT 7.0 to 11.1" in said
    assert "newer than the rules" in findings(path, "--tensorrt", "11.2", status=0)["not-checked"]["message"]

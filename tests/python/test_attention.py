"""Attention as exporters write it: one layer, with ONNX Runtime's results."""

import numpy as np
import onnx
import pytest
from harness import kiln, kiln_json, run_model
from model_runner import DEVICE, onnx_runtime
from onnx import numpy_helper, parser

BATCH, HEADS, QUERIES, KEYS, DEPTH = 2, 3, 21, 37, 16
RANDOM = np.random.default_rng(0)
HIDDEN = RANDOM.random((BATCH, 1, QUERIES, KEYS)) < 0.3
HIDDEN[0, 0, 4] = True
CONSTANTS = {
    "gain": np.float32(0.25),
    "root": np.float32(0.5),
    "four": np.float32(4),
    "nil": np.float32(0),
    "lowest": np.finfo(np.float32).min,
    "never": np.float32(-np.inf),
    "hidden": HIDDEN,
    "endless": np.where(HIDDEN, -np.inf, 0).astype(np.float32),
    "bias": RANDOM.standard_normal((HEADS, QUERIES, KEYS), np.float32),
    "temperatures": RANDOM.random((HEADS, 1, 1), np.float32),
    "flat_q": np.int64([-1, QUERIES, DEPTH]),
    "flat_k": np.int64([-1, KEYS, DEPTH]),
    "whole": np.int64([BATCH, HEADS, QUERIES, DEPTH]),
    "windows": np.int64([1, BATCH, HEADS, QUERIES, KEYS]),
    "scores": np.int64([BATCH, HEADS, QUERIES, KEYS]),
}
TURN = "Transpose<perm=[0,1,3,2]>"
PRODUCT = f"t = {TURN}(k)  r = MatMul(q, t)"
MIX = "p = Softmax<axis=-1>(s)  y = MatMul(p, v)"
GUARDED = "e = Softmax<axis=-1>(s)  bad = IsNaN(e)  p = Where(bad, nil, e)  y = MatMul(p, v)"

FORMS = {
    "scaled_before": f"a = Mul(q, gain)  t = {TURN}(k)  s = MatMul(a, t)  {MIX}",
    "divided_after": f"{PRODUCT}  s = Div(r, four)  {MIX}",
    "scaled_on_both_sides": f"a = Mul(q, root)  t = {TURN}(k)  b = Mul(t, root)  s = MatMul(a, b)  {MIX}",
    "scaled_for_each_head": f"{PRODUCT}  a = Mul(r, temperatures)  s = Add(a, bias)  {MIX}",
    "biased_then_scaled": f"{PRODUCT}  a = Add(bias, r)  s = Mul(a, gain)  {MIX}",
    "masked_row_is_even": f"{PRODUCT}  s = Where(hidden, lowest, r)  {MIX}",
    "masked_row_is_nan": f"{PRODUCT}  s = Where(hidden, never, r)  {MIX}",
    "masked_row_is_zero": f"{PRODUCT}  s = Add(r, endless)  {GUARDED}",
    "windows": f"""{PRODUCT}  a = Add(r, bias)  b = Reshape(a, windows)  c = Add(b, endless)  s = Reshape(c, scores)
        {GUARDED}""",
    "einsum": """s = Einsum<equation="bhid,bhjd->bhij">(q, k)  p = Softmax<axis=-1>(s)
        y = Einsum<equation="bhij,bhjd->bhid">(p, v)""",
    "channels_first": f"""{PRODUCT}  p = Softmax<axis=-1>(r)  a = {TURN}(p)  b = {TURN}(v)  c = MatMul(b, a)
        y = {TURN}(c)""",
    "heads_in_the_batch": """a = Reshape(q, flat_q)  b = Reshape(k, flat_k)  c = Reshape(v, flat_k)
        t = Transpose<perm=[0,2,1]>(b)  s = MatMul(a, t)  p = Softmax<axis=-1>(s)  o = MatMul(p, c)
        y = Reshape(o, whole)""",
    "operator": "y = Attention(q, k, v, bias)",
}


def attention(folder, body, queries=QUERIES, keys=KEYS):
    q, k = f"float[{BATCH},{HEADS},{queries},{DEPTH}]", f"float[{BATCH},{HEADS},{keys},{DEPTH}]"
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> g ({q} q, {k} k, {k} v) => ({q} y) {{ {body} }}'
    )
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in CONSTANTS.items() if name in used
    )
    onnx.save(model, folder / "m.onnx")
    kiln("build", folder / "m.onnx", "-o", folder / "m.kiln", "--device", DEVICE, "--effort", 0)
    return model, folder / "m.kiln"


def assert_agrees(model, engine):
    shapes = {info.name: [size.dim_value for size in info.type.tensor_type.shape.dim] for info in model.graph.input}
    inputs = {
        name: np.random.default_rng(ord(name[0])).standard_normal(shape, np.float32) for name, shape in shapes.items()
    }
    tolerance = 1e-5 if DEVICE == "cpu" else 2e-2
    np.testing.assert_allclose(run_model(engine, inputs)[0], onnx_runtime(model, inputs)[0], atol=tolerance)


def heavy_layers(engine):
    names = [layer["op"] for layer in kiln_json("inspect", engine)["layers"]]
    return [name for name in names if name.endswith(("Attention", "MatMul", "Softmax", "GridSample"))]


@pytest.mark.parametrize("form", FORMS)
def test_form_is_one_layer(tmp_path, form):
    model, engine = attention(tmp_path, FORMS[form])
    assert heavy_layers(engine) == ["Attention"]
    assert_agrees(model, engine)


def test_an_unknown_form_builds_and_says_why(tmp_path):
    model, engine = attention(tmp_path, f"{PRODUCT}  s = Tanh(r)  {MIX}")
    assert "not fused as attention: there is a tanh between" in kiln("inspect", engine, "--verbose").stdout
    assert_agrees(model, engine)


def test_memory_grows_with_the_length(tmp_path):
    tokens = 16384
    _, engine = attention(tmp_path, FORMS["divided_after"], tokens, tokens)
    assert kiln_json("inspect", engine)["memory"]["arena"] <= 4 * BATCH * HEADS * tokens * DEPTH * 4


def test_deformable_attention_is_one_layer(tmp_path):
    level = """v{0} = Reshape(values{0}, picture{0})  g{0} = Slice(points, first{0}, end{0}, point_axis)
        s{0} = GridSample<mode="linear">(v{0}, g{0})"""
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[2,3,8,35] values0, float[2,3,8,12] values1, float[6,11,5,2] points, float[6,1,11,5] logits)
        => (float[6,8,11] y) <int64[4] picture0={{6,8,5,7}}, int64[4] picture1={{6,8,3,4}}, int64[1] first0={{0}},
            int64[1] end0={{3}}, int64[1] first1={{3}}, int64[1] end1={{5}}, int64[1] point_axis={{2}},
            int64[1] last={{3}}> {{
        {level.format(0)}  {level.format(1)}  samples = Concat<axis=3>(s0, s1)  weights = Softmax<axis=-1>(logits)
        terms = Mul(samples, weights)  y = ReduceSum<keepdims=0>(terms, last) }}""")
    onnx.save(model, tmp_path / "m.onnx")
    kiln("build", tmp_path / "m.onnx", "-o", tmp_path / "m.kiln", "--device", DEVICE, "--effort", 0)
    assert heavy_layers(tmp_path / "m.kiln") == ["DeformableAttention"]
    assert_agrees(model, tmp_path / "m.kiln")

"""Forms and types that a release refuses or miscomputes: each is found in its releases, and repaired or left."""

import numpy as np
import pytest
from faulty_models import (
    assert_same,
    findings,
    fixed,
    inputs_for,
    model_of,
    noise,
    operators,
    reference,
    repaired,
    saved,
)

MAP = "(float[1,2,4,6] x) => (float[a,b,c,d] y)"
ROWS = "(float[3,4] x) => (float[a,b] y)"
SAMPLED = '(float[1,2,4,4] x, float[1,3,3,2] g) => (float[1,2,3,3] y) {{ y = GridSample<mode="{}">(x, g) }}'
TRUTHS = "(bool[2,4] p, bool[2,4] q) => (bool[a,b] y)"
INTEGERS = "(int32[2,4] x) => (int32[2,4] y)"
HALVES = "(float16[2,4] x) => (float16[a,b] y)"
TORCH_PAD = """{ pairs = Reshape(p, two) turned = Slice(pairs, last, start, zero, last) t = Transpose(turned)
    pads = Reshape(t, last) y = Pad(x, pads) }"""


def on_map(opset, body, **constants):
    return model_of(opset, f"{MAP} {{ {body} }}", **constants)


def on_rows(opset, body, **constants):
    return model_of(opset, f"{ROWS} {{ {body} }}", **constants)


def scatter(op, reduction, indices):
    updates = "[2,4]" if op == "ScatterND" else f"[{len(indices)},4]"
    text = f'(float[3,4] x, float{updates} u) => (float[3,4] y) {{ y = {op}<reduction="{reduction}">(x, i, u) }}'
    return model_of(18, text, i=indices)


def resize(attributes, inputs=", s", **constants):
    return on_map(19, f"y = Resize<{attributes}>(x, {inputs})", **constants)


# By name: a release with the fault, the first without it (if any is), the fault's code, and the model.
REPAIRED = {
    "Shape start": (
        "8.6",
        "10.0",
        "wrong-result",
        model_of(15, "(float[n,3,4] x) => (int64[2] y) { y = Shape<start=-2>(x) }"),
    ),
    "GridSample linear": ("11.1", None, "wrong-result", model_of(20, SAMPLED.format("linear"))),
    "GridSample cubic": ("10.3", None, "newer-opset", model_of(20, SAMPLED.format("cubic"))),
    "ReduceMax axes": ("8.6", "10.0", "newer-opset", on_rows(18, "y = ReduceMax(x, k)", k=[1])),
    "ReduceSum noop": ("8.6", "10.0", "wrong-result", on_rows(13, "y = ReduceSum<noop_with_empty_axes=1>(x)")),
    "ReduceSum empty": ("8.6", "10.0", "refused-form", on_rows(13, "y = ReduceSum(x, k)", k=np.zeros(0, np.int64))),
    "Trilu upper": ("10.16", None, "wrong-result", on_rows(14, "y = Trilu(x)")),
    "Trilu rank": ("8.5", "8.6", "refused-form", on_map(14, "y = Trilu<upper=0>(x)")),
    "RoiAlign ratio": (
        "10.3",
        None,
        "wrong-result",
        on_map(16, "y = RoiAlign(x, r, i)", r=[[0.0, 0.0, 5.0, 3.0]], i=[0]),
    ),
    "Split uneven": ("8.6", "10.0", "wrong-result", on_rows(18, "z, y = Split<num_outputs=2>(x)")),
    "ArgMax last": (
        "7.2",
        "8.0",
        "wrong-result",
        model_of(12, "(float[n,h] x) => (int64[n,1] y) { r = Floor(x) y = ArgMax<axis=1, select_last_index=1>(r) }"),
    ),
    "Gather negative": (
        "7.1",
        "8.2",
        "wrong-result",
        model_of(11, "(float[h,4] x) => (float[2,4] y) { y = Gather(x, i) }", i=[-1, 1]),
    ),
    "ScatterND add": ("10.3", None, "refused-form", scatter("ScatterND", "add", [[2], [0]])),
    "ScatterElements max": ("8.6", "10.0", "wrong-result", scatter("ScatterElements", "max", [[2, 0, 1, 1]])),
    "ScatterND none": ("10.8", "10.9", "refused-form", scatter("ScatterND", "none", [[2], [0]])),
    "Pad axes": ("8.6", "10.0", "refused-form", on_rows(18, "y = Pad(x, p, , k)", p=[1, 2], k=[-1])),
    "Pad absent value": ("8.4", "8.5", "refused-form", on_rows(13, 'y = Pad(x, p, "")', p=[0, 1, 0, 2])),
    "Pad from PyTorch": (
        "8.2",
        "8.5",
        "refused-form",
        model_of(13, ROWS + TORCH_PAD, p=[1, 2, 0, 0], two=[-1, 2], last=[-1], start=[-9], zero=[0]),
    ),
    "Reshape allowzero": ("8.4", "8.5", "refused-form", on_rows(14, "y = Reshape(x, k)", k=[0, -1])),
    "Slice without axes": (
        "10.8",
        "10.9",
        "refused-form",
        on_rows(13, "y = Slice(x, s, e, , t)", s=[0, 0], e=[3, 4], t=[1, 2]),
    ),
    "Squeeze without axes": (
        "7.2",
        "8.0",
        "refused-form",
        model_of(11, "(float[1,3,1,4] x) => (float[3,4] y) { y = Squeeze(x) }"),
    ),
    "MaxPool indices": ("11.0", None, "refused-form", on_map(12, "y, i = MaxPool<kernel_shape=[2,2]>(x)")),
    "Dropout mask": ("7.1", "8.0", "refused-form", on_rows(11, "y, m = Dropout(x)")),
    "Einsum capitals": ("10.3", None, "refused-form", on_rows(12, 'y = Einsum<equation="AB,CB->AC">(x, x)')),
    "Einsum ellipsis": ("8.6", "10.0", "refused-form", on_map(12, 'y = Einsum<equation="...ij,...kj->...ik">(x, x)')),
    "GroupNormalization 21": (
        "10.8",
        "10.9",
        "refused-form",
        on_map(21, "y = GroupNormalization<num_groups=1>(x, g, g)", g=noise(2)),
    ),
    "InstanceNormalization dynamic": (
        "7.1",
        "7.2",
        "refused-form",
        model_of(11, "(float[n,2,h,4] x) => (float[n,2,h,4] y) { y = InstanceNormalization(x, g, g) }", g=noise(2)),
    ),
    "global pool dynamic": (
        "7.0",
        "7.1",
        "refused-form",
        model_of(11, "(float[1,2,h,4] x) => (float[1,2,1,1] y) { y = GlobalMaxPool(x) }"),
    ),
    "LpPool cube": ("10.3", None, "refused-form", on_map(11, "y = LpPool<p=3, kernel_shape=[2,2]>(x)")),
    "pads and auto_pad": (
        "10.0",
        None,
        "refused-form",
        on_map(11, 'y = MaxPool<auto_pad="SAME_UPPER", pads=[0,0,0,0], kernel_shape=[2,2]>(x)'),
    ),
    "axis of one scale": (
        "8.0",
        "8.2",
        "refused-form",
        on_rows(13, "q = QuantizeLinear<axis=0>(x, s, z) y = DequantizeLinear(q, s, z)", s=0.1, z=np.int8(0)),
    ),
    "Identity of a zero point": (
        "8.4",
        "8.5",
        "refused-form",
        on_rows(13, "p = Identity(z) q = QuantizeLinear(x, s, p) y = DequantizeLinear(q, s, p)", s=0.1, z=np.int8(0)),
    ),
    "constant output": (
        "7.1",
        "7.2",
        "refused-form",
        model_of(11, "(float[2] x) => (float[2] y, float[1] c) { y = Neg(x) c = Constant<value=float[1] {2}>() }"),
    ),
    "Resize axes": ("8.6", "10.0", "resize-mode", resize('axes=[3], mode="linear"', ", , s", s=[9])),
    "Resize antialias": ("10.3", None, "resize-mode", resize('antialias=1, mode="linear"', s=[1, 1, 0.5, 0.5])),
    "Resize idle antialias": ("10.3", None, "resize-mode", resize('antialias=1, mode="linear"', s=[1, 1, 2.0, 2.0])),
    "Resize proportions": (
        "10.3",
        None,
        "resize-mode",
        resize('axes=[2,3], keep_aspect_ratio_policy="not_larger"', ", , s", s=[8, 20]),
    ),
    "Resize symmetric": (
        "11.0",
        None,
        "resize-mode",
        resize('mode="linear", coordinate_transformation_mode="half_pixel_symmetric"', s=[1, 1, 1.6, 1.3]),
    ),
    "Conv bias": (
        "8.4",
        "8.5",
        "computed-constant",
        on_map(13, "b = Identity(c) y = Conv(x, w, b)", w=noise(2, 2, 1, 1), c=noise(2)),
    ),
    "ReduceSum axes": ("11.1", None, "computed-constant", on_rows(13, "a = Neg(k) y = ReduceSum(x, a)", k=[1])),
    "CumSum axis": ("10.7", "10.8", "computed-constant", on_rows(13, "a = Neg(k) y = CumSum(x, a)", k=1)),
    "Equal of bool": ("8.4", "8.5", "operand-type", model_of(13, TRUTHS + "{ y = Equal(p, q) }")),
    "Concat of bool": ("7.2", "8.0", "operand-type", model_of(11, TRUTHS + "{ y = Concat<axis=0>(p, q) }")),
    "Gather of bool": ("8.0", "8.5", "operand-type", model_of(13, TRUTHS + "{ y = Gather(p, i) }", i=[1, 1, 0])),
    "ReduceMax of bool": ("10.3", None, "operand-type", model_of(20, TRUTHS + "{ y = ReduceMax(p, k) }", k=[1])),
    "ArgMax of a mask": (
        "8.5",
        "8.6",
        "operand-type",
        model_of(13, "(bool[2,4] p) => (int64[2,1] y) { m = Cast<to=6>(p) y = ArgMax<axis=1>(m) }"),
    ),
    "Pow by an integer": ("10.7", "10.8", "operand-type", on_rows(13, "y = Pow(x, k)", k=3)),
    "Pow of integers": ("10.11", "10.12", "operand-type", model_of(13, INTEGERS + "{ y = Pow(x, k) }", k=np.int32(3))),
    "Abs and Neg of integers": ("7.2", "8.0", "operand-type", model_of(11, INTEGERS + "{ a = Abs(x) y = Neg(a) }")),
    "Clip of integers": (
        "8.0",
        "8.2",
        "operand-type",
        model_of(13, INTEGERS + "{ y = Clip(x, a, b) }", a=np.int32(-3), b=np.int32(9)),
    ),
    "Relu of integers": ("8.6", "10.11", "operand-type", model_of(14, INTEGERS + "{ y = Relu(x) }")),
    "Sign of integers": ("8.6", "10.0", "operand-type", model_of(13, INTEGERS + "{ y = Sign(x) }")),
    "Clip of halves": (
        "8.4",
        "8.5",
        "wrong-result",
        model_of(13, HALVES + "{ y = Clip(x, a, b) }", a=np.float16(0), b=np.float16(1.5)),
    ),
    "Pad of halves": (
        "8.2",
        "8.4",
        "wrong-result",
        model_of(13, HALVES + "{ y = Pad(x, p, v) }", p=[0, 1, 0, 1], v=np.float16(2)),
    ),
}

LEFT = {
    "dilated pool": ("11.1", "refused-form", on_map(12, "y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)")),
    "indices in use": (
        "10.3",
        "refused-form",
        model_of(12, "(float[1,1,4] x) => (int64[1,1,3] i) { y, i = MaxPool<kernel_shape=[2]>(x) }"),
    ),
    "repeated index": ("8.6", "wrong-result", scatter("ScatterND", "add", [[1], [1]])),
    "Squeeze of a dynamic shape": (
        "10.3",
        "refused-form",
        model_of(13, "(float[n,1,4] x) => (float[n,4] y) { y = Squeeze(x) }"),
    ),
    "large integers": (
        "8.5",
        "operand-type",
        model_of(13, "(int32[2,4] x) => (int64[2,1] y) { y = ArgMax<axis=1>(x) }"),
    ),
    "integer product": ("10.3", "operand-type", model_of(13, "(int32[2,2] x) => (int32[2,2] y) { y = MatMul(x, x) }")),
    "int16": ("11.1", "missing-type", model_of(13, "(int16[4] x) => (float[4] y) { y = Cast<to=1>(x) }")),
    # Lowering the opset would mend the GridSample, but Gelu needs 20.
    "cubic beside Gelu": (
        "10.3",
        "newer-opset",
        model_of(20, SAMPLED.format("cubic").replace("y = Grid", "z = Grid").replace("g) }", "g) y = Gelu(z) }")),
    ),
    # Mod is decomposed, and the TopK of its integers is still refused.
    "a fault behind a repair": (
        "8.2",
        "operand-type",
        model_of(
            13,
            "(int32[2,4] x) => (int32[2,2] y, int64[2,2] i) { m = Mod(x, k) y, i = TopK(m, two) }",
            k=np.int32(7),
            two=[2],
        ),
    ),
}


@pytest.mark.parametrize("name", REPAIRED)
def test_a_form_is_repaired_in_its_releases_only(name, tmp_path):
    release, later, code, model = REPAIRED[name]
    repaired(model, tmp_path, release, code, n=2, h=5)
    if later:
        assert set(findings(saved(model, tmp_path), "--tensorrt", later, status=0)) <= {"narrowed-int64"}


@pytest.mark.parametrize("name", LEFT)
def test_fix_fails_where_the_file_that_it_writes_is_refused(name, tmp_path):
    release, code, model = LEFT[name]
    _, report = fixed(saved(model, tmp_path), "--tensorrt", release, status=1)
    assert report["remaining"][0]["code"] == code and report["remaining"][0]["remedy"]


def test_a_selection_among_booleans_is_repaired(tmp_path):
    model = model_of(13, TRUTHS + "{ r = Not(q) y = Where(p, q, r) }")
    result, _ = fixed(saved(model, tmp_path), "--tensorrt", "8.2")
    inputs = inputs_for(model)
    assert_same(reference(result, inputs), [inputs["p"] == inputs["q"]])


def test_a_recurrent_layer_gets_its_time_axis_first(tmp_path):
    def gru(body):
        text = f"(float[2,5,3] x, float[2,1,4] s) => (float[2,5,1,4] y, float[2,1,4] h) {{ {body} }}"
        return model_of(14, text, w=noise(1, 12, 3), r=noise(1, 12, 4))

    # ONNX Runtime has no layout=1.
    sound = gru("""t = Transpose<perm=[1,0,2]>(x) u = Transpose<perm=[1,0,2]>(s)
        a, b = GRU<hidden_size=4>(t, w, r, , , u)
        y = Transpose<perm=[2,0,1,3]>(a) h = Transpose<perm=[1,0,2]>(b)""")
    repaired(gru("y, h = GRU<hidden_size=4, layout=1>(x, w, r, , , s)"), tmp_path, "10.3", "wrong-result", sound)


def test_int32_beside_int64_is_widened_from_9_on(tmp_path):
    def flatten(dtype):
        body = "s = Shape(x) b = Gather(s, first) m = Mul(b, two) t = Concat<axis=0>(m, rest) y = Reshape(x, t)"
        constants = {"first": dtype([0]), "two": dtype([2]), "rest": dtype([-1])}
        return model_of(13, f"(float[n,2,4] x) => (float[a,4] y) {{ {body} }}", **constants)

    assert not findings(saved(flatten(np.int32), tmp_path), "--tensorrt", "8.6", status=0)
    repaired(flatten(np.int32), tmp_path, "10.3", "mixed-integers", flatten(np.int64), n=3)


def layer_norm(opset, axes, square="Pow(d, two)", ending="g = Mul(q, gain) y = Add(g, bias)", shape=(6,)):
    body = f"""m = ReduceMean<axes={axes}>(x) d = Sub(x, m) p = {square} v = ReduceMean<axes={axes}>(p)
        e = Add(v, tiny) r = Sqrt(e) q = Div(d, r) {ending}"""
    constants = {"two": 2.0, "tiny": 1e-3, "gain": noise(*shape), "bias": noise(*shape, seed=1)}
    return model_of(opset, f"(float[n,3,5,6] x) => (float[n,3,5,6] y) {{ {body} }}", **constants)


LAYER_NORMS = {
    "plain": (layer_norm(16, [-1]), ["LayerNormalization"]),
    "two axes": (layer_norm(13, [2, 3], "Mul(d, d)", shape=(5, 6)), ["LayerNormalization"]),
    "opset 11": (
        layer_norm(11, [3], ending="y = Softmax<axis=2>(q)"),
        ["LayerNormalization", "Flatten", "Softmax", "Shape", "Reshape"],
    ),
    "channels first": (
        layer_norm(13, [1], shape=(3, 1, 1)),
        ["Transpose", "LayerNormalization", "Transpose", "Mul", "Add"],
    ),
}


@pytest.mark.parametrize("name", LAYER_NORMS)
def test_a_decomposed_layer_norm_becomes_one_node(name, tmp_path):
    model, nodes = LAYER_NORMS[name]
    assert sorted(operators(repaired(model, tmp_path, "8.6", "decomposed-layer-norm", n=2))) == sorted(nodes)


def test_a_layer_norm_stays_decomposed_where_it_must_or_may(tmp_path):
    path = saved(layer_norm(16, [-1]), tmp_path)
    assert not findings(path, "--tensorrt", "8.5", status=0)["decomposed-layer-norm"]["repairable"]
    assert not findings(path, "--tensorrt", "11", status=0)
    assert not findings(saved(layer_norm(16, [-1], "Pow(x, two)"), tmp_path), "--tensorrt", "10.3", status=0)

"""Operators and forms that a release lacks."""

import numpy as np
import pytest
from faulty_models import constants_of, findings, fixed, model_of, noise, operators, repaired, saved
from onnx.printer import to_text

X = "(float[2,3,4] x) => (float[2,3,4] y)"
TRUTH = "(float[2,3,4] x) => (bool[2,3,4] y)"
OPEN = "(float[n,4,h,w] x) => (float[n,4,h,w] y)"
HALVES = np.arange(-12, 12).reshape(2, 3, 4) / 4
ODD = np.array([0, np.inf, -np.inf, np.nan])
INDICES = np.random.default_rng(0).integers(-3, 3, (2, 5, 3))


def op(name, opset, text, **constants):
    return pytest.param(name, model_of(opset, text, **constants), id=name)


def einsum(equation, result, *shapes):
    inputs = ", ".join(f"float[{shape}] x{i}" for i, shape in enumerate(shapes))
    names = ", ".join(f"x{i}" for i in range(len(shapes)))
    return op("Einsum", 12, f'({inputs}) => (float[{result}] y) {{ y = Einsum<equation="{equation}">({names}) }}')


def grid_sample(attributes):
    ports = "(float[n,3,h,w] x, float[n,4,6,2] grid) => (float[n,3,4,6] y)"
    return op("GridSample", 16, f"{ports} {{ near = Mul(grid, k) y = GridSample<{attributes}>(x, near) }}", k=0.3)


LACKING = [
    op("HardSwish", 14, X + "{ y = HardSwish(x) }"),
    op("Mish", 18, X + "{ y = Mish(x) }"),
    op("Gelu", 20, X + '{ g = Gelu(x) y = Gelu<approximate="tanh">(g) }'),
    op("QuickGelu", 13, X + "{ y = com.microsoft.QuickGelu<alpha=1.5>(x) }"),
    op("FastGelu", 13, X + "{ y = com.microsoft.FastGelu(x, b) }", b=noise(4)),
    op("Celu", 12, X + "{ y = Celu<alpha=2.0>(x) }"),
    op("Shrink", 11, X + "{ y = Shrink<bias=0.3, lambd=1.0>(x) }"),
    op("Sign", 11, X + "{ r = Floor(x) y = Sign(r) }"),
    op("Round", 11, X + "{ f = Floor(x) h = Add(f, k) y = Round(h) }", k=HALVES),
    op("GreaterOrEqual", 12, TRUTH + "{ f = Floor(x) y = GreaterOrEqual(f, k) }", k=0.0),
    op("LessOrEqual", 16, TRUTH + "{ f = Floor(x) y = LessOrEqual(f, k) }", k=0.0),
    op("Xor", 11, "(bool[9] a, bool[9] b) => (bool[9] y) { y = Xor(a, b) }"),
    op("IsNaN", 11, TRUTH + "{ s = Add(x, k) y = IsNaN(s) }", k=ODD),
    op("IsInf", 11, TRUTH + "{ s = Add(x, k) y = IsInf<detect_positive=0>(s) }", k=ODD),
    op("Mod", 13, "(int64[30,2] x) => (int64[30,2] y) { y = Mod(x, k) }", k=[7, -7]),
    op("Mod", 13, X + "{ y = Mod<fmod=1>(x, k) }", k=0.7),
    op("CastLike", 15, "(float[4] x, int32[1] i) => (int32[4] y) { y = CastLike(x, i) }"),
    op("LayerNormalization", 17, X + "{ y = LayerNormalization<axis=1>(x, g, b) }", g=noise(3, 4), b=noise(3, 4)),
    op("RMSNormalization", 23, X + "{ y = RMSNormalization(x, g) }", g=noise(4)),
    op("GroupNormalization", 21, OPEN + "{ y = GroupNormalization<num_groups=2>(x, g, g) }", g=noise(4)),
    op("MeanVarianceNormalization", 13, OPEN + "{ y = MeanVarianceNormalization(x) }"),
    op("LpNormalization", 11, X + "{ y = LpNormalization<axis=1, p=1>(x) }"),
    op("LpPool", 11, OPEN + "{ y = LpPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x) }"),
    op("FusedConv", 11, OPEN + '{ y = com.microsoft.FusedConv<activation="Relu">(x, k) }', k=noise(4, 4, 1, 1)),
    op("Hardmax", 13, X + "{ y = Hardmax<axis=1>(x) }"),
    op("Trilu", 14, OPEN + "{ y = Trilu<upper=0>(x, k) }", k=1),
    op("CumSum", 14, X + "{ y = CumSum<exclusive=1, reverse=1>(x, k) }", k=1),
    op("EyeLike", 11, "(float[3,4] x) => (float[3,4] y) { e = EyeLike<k=1>(x) y = Add(e, x) }"),
    op("OneHot", 11, "(int64[40] x) => (float[9,40] y) { y = OneHot<axis=0>(x, d, v) }", d=[9], v=[0.5, 2.0]),
    op("GatherElements", 11, "(float[2,h,4] x) => (float[2,5,3] y) { y = GatherElements<axis=1>(x, i) }", i=INDICES),
    op("GatherND", 12, "(float[2,3,4,5,6] x) => (float[2,5,6] y) { y = GatherND<batch_dims=1>(x, i) }", i=INDICES),
    op("ScatterND", 11, X + "{ y = ScatterND(x, i, u) }", i=[[1, 2], [0, 0], [1, 0]], u=noise(3, 4)),
    op("ScatterElements", 11, X + "{ y = ScatterElements<axis=2>(x, i, u) }", i=[[[3, 1]]], u=noise(1, 1, 2)),
    einsum("bmchw,bnmc->bmhwn", "n,2,h,w,5", "n,2,3,h,w", "n,5,2,3"),
    einsum("...ij,jk,kl", "2,3,6", "2,3,4", "4,5", "5,6"),
    einsum("ijk->ki", "4,2", "2,3,4"),
    grid_sample("align_corners=0"),
    grid_sample('align_corners=1, padding_mode="border"'),
    grid_sample('mode="nearest"'),
]


@pytest.mark.parametrize(("name", "model"), LACKING)
def test_an_operator_is_decomposed_for_tensorrt_7(name, model, tmp_path):
    result = repaired(model, tmp_path, "7.1", "missing-operator", n=2, h=5, w=7)
    assert not {name, "GatherElements", "Round"} & set(operators(result))


def resize(attributes, scales=None, sizes=None, shape="1,2,5,6"):
    inputs = "x, none, scales" if scales else "x, none, none, sizes"
    text = f"(float[{shape}] x) => (float[a,b,c,d] y) {{ y = Resize<{attributes}>({inputs}) }}"
    given = {"scales": np.float32(scales)} if scales else {"sizes": sizes}
    return model_of(11, text, none=np.zeros(0), **given)


def pad(mode, pads):
    text = f'(float[n,4,h,w] x) => (float[a,b,c,d] y) {{ y = Pad<mode="{mode}">(x, p, v) }}'
    return model_of(19 if mode == "wrap" else 11, text, p=pads, v=1.5)


def to(result, opset, body, **constants):
    return model_of(opset, f"(float[2,3,4] x) => (float[{result}] y) {{ {body} }}", **constants)


SMALLEST = "(float[9] x) => (float[3] y, int64[3] i) { y, i = TopK<largest=0>(x, k) }"
BYTES = """(uint8[1,4,4,3] x) => (uint8[1,3,4,4] y, float[1,3,4,4] z) { t = Transpose<perm=[0,3,1,2]>(x)
    f = Cast<to=1>(t) h = Mul(f, k) y = Cast<to=2>(h) back = Transpose<perm=[0,1,3,2]>(y) z = Cast<to=1>(back) }"""
COUNTING = """(float[h] x) => (float[c] y) { s = Shape(x) i = Gather(s, zero) end = Cast<to=1>(i)
    y = Range(start, end, step) }"""
FUNCTION = '<domain: "local", opset_import: ["" : 18]> Twice (a) => (b) { m = Mish(a) b = Add(m, m) }'
BRANCH = """(float[4] x, bool c) => (float[4] y) { y = If<then_branch = a () => (float[4] r) { r = HardSwish(x) },
    else_branch = b () => (float[4] s) { s = Neg(x) }>(c) }"""
SELECTED = """(float[9,4] x) => (float[c,4] y) { p = Greater(x, zero) at = NonZero(p) i = Transpose(at)
    first = Slice(i, start, one, one) rows = GatherND(x, first) y = LayerNormalization<axis=1>(rows, g) }"""
ASYMMETRIC = 'mode="linear", coordinate_transformation_mode="asymmetric"'
ALIGNED = 'mode="linear", coordinate_transformation_mode="align_corners"'
RESIZE_AXES = 'y = Resize<axes=[2], mode="linear">(x, , , s)'

FORMS = [
    ("7.1", "resize-mode", resize('mode="nearest"', scales=[1, 1, 2, 3], shape="n,2,h,w")),
    ("7.1", "resize-mode", resize('mode="nearest"', sizes=[1, 2, 8, 4])),
    ("7.1", "resize-mode", resize(ASYMMETRIC, scales=[1, 1, 2, 1.5], shape="n,2,5,6")),
    ("7.2", "resize-mode", resize(ALIGNED, scales=[1, 1, 2, 2])),
    ("8.4", "resize-mode", resize('mode="cubic"', sizes=[1, 2, 9, 11])),
    ("8.0", "refused-form", pad("constant", [0, 1, 0, 2, 0, 2, -1, 0])),
    ("7.1", "refused-form", pad("reflect", [0, 0, 2, 1, 0, 0, 4, 3])),
    ("7.1", "refused-form", pad("edge", [0, 0, 2, 1, 0, 0, 1, 3])),
    ("8.6", "refused-form", pad("wrap", [0, 0, 2, 1, 0, 0, 1, 3])),
    ("8.4", "wrong-result", model_of(11, SMALLEST, k=[3])),
    ("8.2", "refused-form", model_of(11, TRUTH + "{ r = Relu(x) y = Cast<to=9>(r) }")),
    ("8.2", "operand-type", model_of(11, "(bool[9] x) => (bool[2] y) { y = Gather(x, i) }", i=[5, 2])),
    ("8.0", "wrong-result", to("2,2,4", 11, "y = Gather<axis=1>(x, i)", i=[-1, 0])),
    ("8.2", "refused-form", model_of(11, COUNTING, zero=0, start=0.5, step=0.75)),
    ("8.0", "computed-constant", to("2,3,4", 11, "low = Identity(k) y = Clip(x, low)", k=0.5)),
    ("8.2", "computed-constant", model_of(11, OPEN + "{ same = Identity(k) y = Conv(x, same) }", k=noise(4, 4, 1, 1))),
    ("8.6", "computed-constant", to("2,3,1", 11, "a = Add(k, k) y = Slice(x, k, a, a)", k=[1])),
    ("8.2", "uint8", model_of(11, BYTES, k=0.7)),
    ("8.6", "uint8", model_of(11, BYTES, k=0.7)),
    ("8.6", "clamped-int64", to("1,3,4", 11, "e = Identity(end) y = Slice(x, k, e)", k=[1], end=[2**63 - 1])),
    ("8.6", "local-function", model_of(18, X + "{ y = local.Twice(x) }", functions=FUNCTION)),
    ("10.0", "missing-operator", model_of(23, X + "{ y = RMSNormalization(x, g) }", g=noise(4))),
    ("8.2", "missing-operator", model_of(14, BRANCH)),
    ("8.5", "missing-operator", model_of(17, SELECTED, zero=0.0, start=[0], one=[1], g=noise(4))),
    (
        "7.1",
        "newer-opset",
        to("2,4", 13, "u = Unsqueeze(x, k) s = Squeeze(u, k) y = ReduceSum<keepdims=0>(s, k)", k=[1]),
    ),
    ("7.1", "newer-opset", to("2,3,3", 13, "a, b = Split<axis=2>(x, k) y = Softmax<axis=1>(b)", k=[1, 3])),
    ("7.2", "wrong-result", to("3,4,2", 15, "s = Shape<start=1>(x) t = Concat<axis=0>(s, k) y = Reshape(x, t)", k=[2])),
    ("8.5", "newer-opset", to("2,1,1", 18, "a, b = Split<axis=1, num_outputs=2>(x) y = ReduceMax(b, k)", k=[2])),
    ("8.6", "newer-opset", to("2,1,7", 18, "z = Pad(x, p, , a) y = ReduceMin(z, k)", p=[1, 2], a=[-1], k=[1])),
    ("8.6", "resize-mode", to("2,3,8", 18, RESIZE_AXES, s=[8])),
]


@pytest.mark.parametrize(("release", "code", "model"), FORMS, ids=[f"{code}-{release}" for release, code, _ in FORMS])
def test_a_form_is_repaired(release, code, model, tmp_path):
    result = repaired(model, tmp_path, release, code, n=2, h=5, w=7)
    if code == "newer-opset":
        assert result.opset_import[0].version == (11 if release < "8" else 17)
    if code == "uint8":
        assert result.graph.input[0].type.tensor_type.elem_type == (1 if release < "8.5" else 2)
    if code == "clamped-int64":
        assert constants_of(result)["end"] == 2**31 - 1


SATURATING = """(float[h] x) => (float[c] y, int64[c] i) { s = Shape(x) k = Min(s, ten) y, i = TopK(x, k) }"""
BEYOND_REPAIR = [
    ("8.4", "missing-operator", model_of(13, "(float[4] x) => (int64[1,c] y) { y = NonZero(x) }")),
    ("8.5", "computed-constant", model_of(13, SATURATING, ten=[10])),
    (
        "8.6",
        "refused-form",
        model_of(13, "(float[5000] x) => (float[c] y, int64[c] i) { y, i = TopK(x, k) }", k=[4000]),
    ),
    ("8.6", "clamped-int64", model_of(13, "(int64[4] x) => (int64[4] y) { y = Mul(x, k) }", k=[2**40])),
    ("8.2", "uint8", model_of(14, "(uint8[4] x) => (uint8[4] y) { y = Add(x, x) }")),
    ("8.2", "resize-mode", resize('mode="cubic"', scales=[1, 1, 2, 2], shape="n,2,h,w")),
]


@pytest.mark.parametrize(("release", "code", "model"), BEYOND_REPAIR, ids=[code for _, code, _ in BEYOND_REPAIR])
def test_what_is_not_certain_is_left_and_listed(release, code, model, tmp_path):
    path = saved(model, tmp_path)
    finding = findings(path, "--tensorrt", release, status=1)[code]
    assert not finding["repairable"] and finding["remedy"]
    result, report = fixed(path, "--tensorrt", release, status=1)
    assert to_text(result) == to_text(model)
    assert report["remaining"][0]["code"] == code


@pytest.mark.parametrize(("release", "status"), [("8.2.1", 1), ("8.4.0", 0), ("11", 0)])
def test_a_release_that_has_the_operator_keeps_it(release, status, tmp_path):
    path = saved(model_of(14, X + "{ y = HardSwish(x) }"), tmp_path)
    assert len(findings(path, "--tensorrt", release, status=status)) == status
    assert ("HardSwish" in operators(fixed(path, "--tensorrt", release)[0])) == (status == 0)

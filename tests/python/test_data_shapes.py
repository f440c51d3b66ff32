"""Shapes that depend on the data, and sequences, against ONNX Runtime. Each model runs on inputs that select nothing,
one element, some and all."""

import numpy as np
import onnx
import pytest
from harness import kiln_json
from model_runner import assert_same, onnx_runtime
from onnx import numpy_helper
from package_models import DEVICE, kilnrt

QUICK = {"device": DEVICE, "precision": "fp32", "effort": 0}
RNG = np.random.default_rng(0)
CONSTANTS = {
    **{f"s{i}": np.int64(i) for i in range(5)},
    **{f"v{i}": np.int64([i]) for i in range(10)},
    **{f"m{i}": np.int64([-i]) for i in range(1, 4)},
    "end": np.int64([2**63 - 1]),
    "start": np.int64([-(2**63) + 1]),
    "zero": np.float32(0),
    "half": np.float32([0.5]),
    "w": RNG.normal(size=(4, 3)).astype(np.float32),
    "filters": RNG.normal(size=(3, 1, 2, 2)).astype(np.float32),
    "picture": RNG.normal(size=(2, 2, 6, 6)).astype(np.float32),
}
# r [n, 4] has the rows of x whose score is above 0, and q [k, 4] those whose first number is.
SELECTION = """above = Greater(s, zero)  found = NonZero(above)  at = Squeeze(found, v0)  r = Gather(x, at)
    size = Shape(r)  n = Slice(size, v0, v1)  count = Squeeze(n)  first = Gather<axis = 1>(x, s0)
    others = Greater(first, zero)  q = Compress<axis = 0>(x, others)"""
BOXES = "b = Unsqueeze(r, v0)  t = Transpose<perm = [0, 2, 1]>(b)"

BOUNDED = {
    "rows": "y = Identity(r)",
    "coordinates": "a = Greater(r, zero)  y = NonZero(a)",
    "masked elements": "a = Greater(r, zero)  i = NonZero(a)  t = Transpose(i)  y = GatherND(r, t)",
    "flat Compress": "t = Transpose(r)  a = Greater(t, zero)  f = Reshape(a, m1)  y = Compress(t, f)",
    "transposed": "y = Transpose(r)",
    "all pairs": "a = Unsqueeze(r, v1)  d = Sub(a, q)  y = ReduceL2<axes = [2]>(d)",
    "flattened pairs": "t = Transpose(q)  a = MatMul(r, t)  y = Flatten<axis = 0>(a)",
    "reshaped across": "to = Concat<axis = 0>(v2, v2, n)  y = Reshape<allowzero = 1>(r, to)",
    "joined": "y = Concat<axis = 0>(r, x, q, r)",
    "joined columns": "a = Transpose(r)  b = Transpose(q)  y = Concat<axis = 1>(a, b)",
    "tiled": "times = Concat<axis = 0>(v2, v3)  y = Tile(r, times)",
    "tiled by a count": "times = Concat<axis = 0>(n, v1)  a = Slice(x, v0, v1)  y = Tile(a, times)",
    "first rows": "y = Slice(r, v0, v3)",
    "last rows": "y = Slice(r, m2, end)",
    "middle rows": "y = Slice(r, v1, m1, v0, v2)",
    "reversed rows": "y = Slice(r, m1, start, v0, m2)",
    "cut at a count": "y = Slice(x, n, end)",
    "cut at a value": "a = Cast<to = 7>(above)  k = ReduceSum(a)  y = Slice(x, v0, k)",
    "split": "rest = Sub(v7, n)  parts = Concat<axis = 0>(n, rest)  a, y = Split(x, parts)",
    "padded": "pads = Concat<axis = 0>(v1, v0, v2, v1)  y = Pad(r, pads, zero)",
    "padded ahead": "k = Sub(v5, n)  pads = Concat<axis = 0>(k, v0, v0, v0)  y = Pad(r, pads)",
    "range": "y = Range(count, s0, minus)",
    "filled": "y = ConstantOfShape<value = int32[1] {7}>(size)",
    "expanded": "y = Expand(half, size)",
    "number of elements": "y = Size(r)",
    "sum": "y = ReduceSum(r, v0)",
    "product": "y = ReduceProd<axes = [0], keepdims = 0>(r)",
    "mean": "a = Concat<axis = 0>(r, x)  y = ReduceMean<axes = [0]>(a)",
    "least": "a = Concat<axis = 0>(r, x)  b = Abs(a)  y = ReduceMin(b)",
    "best": "a = Concat<axis = 0>(r, x)  y = ArgMax<select_last_index = 1>(a)",
    "softmax": "y = Softmax<axis = 0>(r)",
    "running sums": "y = CumSum<reverse = 1>(r, s0)",
    "sorted": "k = Min(n, v3)  v, i = TopK<axis = 0, largest = 0>(r, k)  y = GatherElements(r, i)",
    "inner product": "t = Transpose(r)  y = MatMul(t, r)",
    "linear layer": "a = Gemm(r, w)  y = Relu(a)",
    "convolution": "to = Concat<axis = 0>(n, v1, v2, v2)  a = Reshape<allowzero = 1>(r, to)  y = Conv(a, filters)",
    "from the end": "a = Concat<axis = 0>(x, r)  y = Gather(a, m1)",
    "scattered rows": "t = Transpose(found)  a = Neg(r)  y = ScatterND(x, t, a)",
    "scattered elements": "a = Gather(first, at)  y = ScatterElements(s, at, a)",
    "regions": "p = Mod(at, s2)  a = Abs(r)  y = RoiAlign<output_height = 2, sampling_ratio = 2>(picture, a, p)",
    "NMS of rows": f"{BOXES}  c = Slice(t, v0, v1, v1)  y = NonMaxSuppression(b, c, end, half)",
    "NMS in classes": f"{BOXES}  y = NonMaxSuppression<center_point_box = 1>(b, t, v2, half, zero)",
    "NMS in pictures": "to = Concat<axis = 0>(v2, v7, v1)  b = Expand(x, to)  t = Transpose<perm = [0, 2, 1]>(b)"
    "  least = Slice(s, v0, v1)  a = Slice(first, v0, v1)  most = Sigmoid(a)"
    "  y = NonMaxSuppression(b, t, n, most, least)",
    "best of NMS": f"{BOXES}  c = Slice(t, v0, v1, v1)  k = NonMaxSuppression(b, c, end, half)"
    "  i = Gather<axis = 1>(k, s2)  j = Slice(i, v0, v2)  y = Gather(r, j)",
    "If on a count": """none = Equal(count, s0)  y = If(none) <then_branch = a () => (e) { e = Identity(x) },
        else_branch = b () => (f) { last = Gather(r, m1)  f = Sub(r, last) }>""",
    "Loop on rows": """y = Loop(s2, "", r) <body = b (int64 i, bool go, float[?, 4] a) => (go2, twice) {
        go2 = Identity(go)  twice = Concat<axis = 0>(a, a) }>""",
    "sequence of rows": "a = SequenceConstruct(r, x)  b = SequenceInsert(a, q, s1)"
    "  y = ConcatFromSequence<axis = 0>(b)",
    "split at a count": "rest = Sub(v7, n)  parts = Concat<axis = 0>(n, rest)  a = SplitToSequence(x, parts)"
    "  y = SequenceAt(a, s1)",
    "halves": "a = Cast<to = 10>(r)  b = Transpose(a)  y = Concat<axis = 1>(b, b)",
}
FIXED = {
    "padded to a size": ("k = Sub(v5, n)  pads = Concat<axis = 0>(v0, v0, k, v0)  y = Pad(r, pads)", (5, 4)),
    "filled up": (
        "k = Sub(v9, n)  to = Concat<axis = 0>(k, v4)  z = ConstantOfShape(to)  y = Concat<axis = 0>(r, z)",
        (9, 4),
    ),
    "If that the bound settles": (
        """many = Greater(n, v9)  y = If(many) <then_branch = a () => (e) { e = Unique(r) },
        else_branch = b () => (f) { f = ReduceSum(r, v0) }>""",
        (1, 4),
    ),
    "sequence": (
        "a = SplitToSequence<keepdims = 0>(x)  b = SequenceErase(a, s1)"
        "  y = ConcatFromSequence<axis = 1, new_axis = 1>(b)",
        (4, 6),
    ),
    "list in a loop": (
        """none = SequenceEmpty()  all = Loop(s3, "", none) <body = b (int64 i, bool go, seq(float) a) => (go2, more) {
        go2 = Identity(go)  row = Gather(x, i)  more = SequenceInsert(a, row) }>
        y = ConcatFromSequence<axis = 0>(all)""",
        (12,),
    ),
}
STAGED = {
    "Unique": "y = Unique(r)",
    "item that the data picks": "a = SplitToSequence(x, s2)  i = Mod(count, s4)  y = SequenceAt(a, i)",
}


def model_of(body, output="y"):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        test (float[7, 4] x, float[7] s) => ({output}) <int64 minus = {{-2}}> {{ {SELECTION}  {body} }}""")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in CONSTANTS.items())
    return model


def inputs_with(count):
    rng = np.random.default_rng(count)
    scores = rng.permutation(np.float32([1] * count + [-1] * (7 - count)))
    return {"x": rng.normal(0.3, 2, (7, 4)).astype(np.float32), "s": scores}


def built(model):
    return kilnrt.load(kilnrt.build(model.SerializeToString(), **QUICK).serialize(), device=DEVICE)


def tactics(engine):
    return {layer.tactic for layer in engine.layers()}


def check_against_onnx_runtime(model, engine):
    for count in (0, 1, 4, 7):
        inputs = inputs_with(count)
        assert_same(engine.run(inputs), onnx_runtime(model, inputs))


def enqueued(engine, inputs):
    context = kilnrt.Context(engine)
    (buffer,) = outputs = [np.empty(context.output_bounds()[0], engine.outputs[0].dtype)]
    context.enqueue(inputs, outputs)
    (shape,) = context.output_shapes()
    return [buffer.ravel()[: int(np.prod(shape))].reshape(shape)]


@pytest.mark.parametrize("name", BOUNDED)
def test_bounded_shapes(name):
    model = model_of(BOUNDED[name])
    engine = built(model)
    assert "staged" not in tactics(engine)
    assert DEVICE == "cpu" or "reference" not in tactics(engine)
    check_against_onnx_runtime(model, engine)
    if DEVICE == "cpu":
        assert_same(enqueued(engine, inputs_with(3)), onnx_runtime(model, inputs_with(3)))


@pytest.mark.parametrize("name", FIXED)
def test_fixed_shapes(name):
    model = model_of(FIXED[name][0])
    engine = built(model)
    assert engine.outputs[0].shape == FIXED[name][1]
    assert "staged" not in tactics(engine)
    check_against_onnx_runtime(model, engine)


@pytest.mark.parametrize("name", STAGED)
def test_what_has_no_bound_runs_in_stages(name):
    model = model_of(STAGED[name])
    engine = built(model)
    assert "staged" in tactics(engine)
    check_against_onnx_runtime(model, engine)


def test_sizes_that_only_the_data_makes_equal():
    model = model_of("y = Add(r, q)")
    engine = built(model)
    for count, others in ((3, 3), (1, 5), (4, 1), (0, 1), (2, 3)):
        inputs = inputs_with(count)
        inputs["x"][:, 0] = [1] * others + [-1] * (7 - others)
        if count != 2:
            assert_same(engine.run(inputs), onnx_runtime(model, inputs))
    with pytest.raises(kilnrt.Error, match=r"do not broadcast|did not suit"):
        engine.run(inputs)


@pytest.mark.parametrize(
    ("body", "good", "bad", "message"),
    [
        (
            "k = Sub(v3, n)  to = Concat<axis = 0>(k, v4)  z = ConstantOfShape(to)  y = Concat<axis = 0>(r, z)",
            3,
            4,
            "passes the size that it is padded to|passed its bound",
        ),
        ("y = Gather(r, s2)", 3, 2, "out of range"),
        ("y = Squeeze(r, v0)", 1, 2, "sizes of its inputs differ|did not suit"),
        ("v, y = TopK<axis = 0>(r, v3)", 3, 2, "k does not suit|did not suit"),
    ],
)
def test_data_that_the_model_cannot_take_is_an_error(body, good, bad, message):
    model = model_of(body)
    engine = built(model)
    with pytest.raises(kilnrt.Error, match=message):
        engine.run(inputs_with(bad))
    assert_same(engine.run(inputs_with(good)), onnx_runtime(model, inputs_with(good)))


def test_stages_on_the_callers_buffers_keep_to_the_declared_shape():
    model = model_of("a = Gather(first, at)  y = Unique(a)", "float[3] y")
    engine = kilnrt.build(model.SerializeToString(), device="cpu")
    assert_same(enqueued(engine, inputs_with(3)), onnx_runtime(model, inputs_with(3)))
    with pytest.raises(kilnrt.Error, match='output "y" came out as float32 4, past the float32 3'):
        enqueued(engine, inputs_with(4))
    engine = kilnrt.build(model_of("y = Unique(r)", "float[?] y").SerializeToString(), device="cpu")
    with pytest.raises(kilnrt.Error, match="has no bound"):
        kilnrt.Context(engine).enqueue(inputs_with(3), [np.empty(28, np.float32)])


def test_the_cpu_takes_stages_over_much_padding_and_still_knows_the_bound():
    model = model_of("to = Concat<axis = 0>(n, wide)  y = Expand(half, to)")
    model.graph.initializer.append(numpy_helper.from_array(np.int64([300_000]), "wide"))
    engine = kilnrt.build(model.SerializeToString(), device="cpu")
    assert "staged" in tactics(engine) and engine.outputs[0].shape == (-1, 300_000)
    assert_same(enqueued(engine, inputs_with(2)), [np.full((2, 300_000), 0.5, np.float32)])


def test_bounds_follow_the_input_shapes():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> test (float[N, 3] x) => (int64[2, ?] y) { y = NonZero(x) }'
    )
    options = {"min_shape": (1, 3), "shape": (4, 3), "max_shape": (900, 3)}
    engine = kilnrt.load(kilnrt.build(model.SerializeToString(), **QUICK, **options).serialize(), device=DEVICE)
    context = kilnrt.Context(engine)
    for rows in (1, 4, 77, 900):
        assert (context.prepare((rows, 3)), context.output_bounds()) == ([(2, -1)], [(2, 3 * rows)])
        x = RNG.integers(0, 2, (rows, 3)).astype(np.float32)
        assert_same(context.run(x), [np.array(np.nonzero(x))])


def test_inspect_says_why_a_model_runs_in_stages(tmp_path):
    onnx.save(model_of("[distinct] y = Unique(r)"), tmp_path / "m.onnx")
    (note,) = kiln_json("inspect", tmp_path / "m.onnx", "--device", "cpu")["layers"][-1]["notes"]
    assert 'node "distinct" (Unique)' in note


def test_a_sequence_is_no_tensor():
    for body, message in (
        ("y = SplitToSequence(x)", '"y" is a sequence'),
        ("a = SplitToSequence(x)  y = Neg(a)", '"a"'),
    ):
        with pytest.raises(kilnrt.Error, match=message):
            kilnrt.build(model_of(body).SerializeToString(), **QUICK)


# Each takes the matrices {a} and {b}, of any sizes, to the matrix {y}.
STEPS = [
    "{y} = Transpose({a})",
    "{y} = Sub({a}, half)",
    "{y}t = Transpose({a})  {y}m = MatMul({a}, {y}t)  {y} = Tanh({y}m)",
    "{y} = Concat<axis = 0>({a}, {a})",
    "{y}s = ReduceSum({a}, v0)  {y} = Concat<axis = 0>({a}, {y}s)",
    "{y}s = ReduceSum({a}, v1)  {y}t = ReduceSum({b}, v0)  {y} = Add({y}s, {y}t)",
    "{y}s = ReduceSum({a}, v1)  {y}t = ReduceSum({b}, v1)  {y} = Concat<axis = 0>({y}s, {y}t)",
    "{y} = Slice({a}, v1, v4, v1)",
    "{y} = Slice({a}, m3, end, v0, v2)",
    "{y} = Slice({a}, m2, start, v1, m1)",
    "{y}s = Shape<start = 1>({b})  {y} = Slice({a}, v0, {y}s)",
    "{y}s = Shape<end = 1>({b})  {y}t = Neg({y}s)  {y} = Slice({a}, {y}t, end, v1)",
    "{y}s = Shape({a})  {y}t = Slice({y}s, m1, start, v0, m1)  {y} = Reshape<allowzero = 1>({a}, {y}t)",
    "{y}f = Flatten<axis = 0>({a})  {y} = Slice({y}f, v0, v9, v1)",
    "{y}s = Shape({b})  {y}m = Min({y}s, v2)  {y}p = Concat<axis = 0>({y}m, v1, v0)  {y} = Pad({a}, {y}p, zero)",
    "{y}s = ReduceSum({a}, v1)  {y}g = Greater({y}s, half)  {y}f = Squeeze({y}g, v1)"
    "  {y} = Compress<axis = 0>({a}, {y}f)",
    "{y}g = Greater({a}, half)  {y}n = NonZero({y}g)  {y}c = Cast<to = 1>({y}n)  {y} = Slice({y}c, v0, v5, v1)",
    "{y}s = Shape<end = 1>({a})  {y}k = Min({y}s, v2)  {y}, {y}i = TopK<axis = 0>({a}, {y}k)",
    "{y} = CumSum({a}, s1)",
    "{y} = Trilu({a})",
]


@pytest.mark.parametrize("seed", range(25))
def test_random_chains(seed):
    rng, names, body = np.random.default_rng(seed), ["r", "q"], ""
    for name in ("a_", "b_", "c_", "d_", "y"):
        body += "  " + rng.choice(STEPS).format(a=names[-1], b=rng.choice(names), y=name)
        names.append(name)
    model = model_of(body)
    engine = built(model)
    assert "staged" not in tactics(engine)
    for count in (1, 2, 5, 7):
        inputs = inputs_with(count)
        assert_same(engine.run(inputs), onnx_runtime(model, inputs), atol=1e-4)

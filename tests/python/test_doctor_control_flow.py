"""If nodes, sequences, and which values count as the same at every shape."""

import numpy as np
import pytest
from faulty_models import findings, fixed, model_of, noise, operators, repaired, saved


def squeeze(source, result, then="t", otherwise="u"):
    """PyTorch's `source.squeeze(1)`."""
    return f"""{result}_s = Shape({source}) {result}_d = Gather({result}_s, one) {result}_e = Equal({result}_d, one)
        {result} = If({result}_e)
            <then_branch = a () => (float[] {then}) {{ {then} = Squeeze({source}, one) }},
             else_branch = b () => (float[] {otherwise}) {{ {otherwise} = Identity({source}) }}>"""


def squeezing(shape, result, body, **constants):
    return model_of(13, f"(float[{shape}] x) => (float[{result}] y) {{ {body} }}", one=[1], zero=0.0, **constants)


AFTER_SELECTION = "p = Greater(x, zero) at = NonZero(p) i = Transpose(at) c = Cast<to=1>(i) " + squeeze("c", "y")
INSIDE_A_BRANCH = f"""top = ReduceMax<keepdims=0>(x) p = Greater(top, zero)
    y = If(p) <then_branch = c () => (float[n,h] v) {{ {squeeze("x", "v")} }},
               else_branch = d () => (float[n,h] w) {{ w = ReduceSum<keepdims=0>(x, one) }}>"""
BRANCHES = {
    "taken": (squeezing("n,1,h", "n,h", squeeze("x", "y")), 0),
    "twice, with one set of names": (
        squeezing("n,1,1,h", "n,h", squeeze("x", "z", "t", "t") + squeeze("z", "y", "t", "t")),
        0,
    ),
    "after a selection": (squeezing("h", "c", AFTER_SELECTION), 0),
    "inside a branch": (squeezing("n,1,h", "n,h", INSIDE_A_BRANCH), 1),
}


@pytest.mark.parametrize("name", BRANCHES)
@pytest.mark.parametrize("release", ["8.6", "11.0"])
def test_an_if_of_two_ranks_gives_way_to_its_one_branch(name, release, tmp_path):
    model, remaining = BRANCHES[name]
    assert str(repaired(model, tmp_path, release, "if-branches", n=2, h=5)).count('op_type: "If"') == remaining


def test_a_squeeze_that_never_runs_goes(tmp_path):
    # ONNX Runtime refuses to load the branch that cannot run.
    model = squeezing("n,3,h", "n,3,h", squeeze("x", "y"))
    repaired(model, tmp_path, "8.6", "if-branches", squeezing("n,3,h", "n,3,h", "y = Identity(x)"), n=2, h=5)


@pytest.mark.parametrize("shape", ["n,h,4", "n,h,w,4"])
def test_an_if_that_asks_about_a_dynamic_size_stays(shape, tmp_path):
    path = saved(squeezing(shape, "", squeeze("x", "y")), tmp_path)
    assert not findings(path, "--tensorrt", "10.3", status=1)["if-branches"]["repairable"]


def test_branches_with_one_output_name_are_told_apart(tmp_path):
    body = """y = If(c) <then_branch = a () => (float[4] t) { t = Neg(x) },
                         else_branch = b () => (float[4] t) { t = Abs(x) }>"""
    model = model_of(13, f"(float[4] x, bool c) => (float[4] y) {{ {body} }}")
    repaired(model, tmp_path, "8.2", "reused-name")
    assert not findings(saved(model, tmp_path), "--tensorrt", "8.5", status=0)


def test_axes_inside_a_branch_are_folded(tmp_path):
    body = """axis = Constant<value = int64 {0}>()
        y = If(c) <then_branch = a () => (float[r,4] t) { axes = Unsqueeze(axis, zero)
                                                          t = Slice(x, zero, three, axes) },
                   else_branch = b () => (float[r,4] u) { u = Neg(x) }>"""
    model = model_of(13, f"(float[n,4] x, bool c) => (float[r,4] y) {{ {body} }}", zero=[0], three=[3])
    repaired(model, tmp_path, "8.6", "computed-constant", inputs={"x": noise(5, 4), "c": np.array(True)})


def top_k(shape, k):
    body = f"s = Shape(x) size = Gather(s, one) {k} y, i = TopK(x, k)"
    constants = {"one": [1], "zero": [0], "eight": [8], "ten": [10], "many": [1000]}
    return model_of(13, f"(float[{shape}] x) => (float[n,k] y, int64[n,k] i) {{ {body} }}", **constants)


LEAST = "less = Less(ten, size) k = Where(less, ten, size)"
# Each gives one K at the sizes that the doctor tries first, 16 and 32, and another at some other size.
COINCIDENCES = [
    LEAST,
    "r = Mod(size, eight) k = Add(r, one)",
    "q = Div(size, many) k = Add(q, one)",
    "e = Equal(size, many) k = Where(e, ten, one)",
    "head = Slice(x, zero, ten, one) t = Shape(head) k = Gather(t, one)",
]


def test_k_of_a_fixed_axis_is_folded(tmp_path):
    assert operators(repaired(top_k("n,50", LEAST), tmp_path, "8.5", "computed-constant", n=3)) == ["TopK"]


@pytest.mark.parametrize("k", COINCIDENCES)
def test_a_value_that_only_seems_constant_is_not_folded(k, tmp_path):
    assert not findings(saved(top_k("n,h", k), tmp_path), "--tensorrt", "8.5", status=1)["computed-constant"][
        "repairable"
    ]


GATHERING_LOOP = """parts = SplitToSequence<axis=1>(x, two) count = SequenceLength(parts) none = SequenceEmpty()
    all = Loop(count, yes, none) <body = b (int64 i, bool go, seq(float[]) so_far) => (bool on, seq(float[]) more) {
        on = Identity(go) part = SequenceAt(parts, i) f = Cast<to=1>(i) m = Mul(part, f)
        more = SequenceInsert(so_far, m) }>
    y = ConcatFromSequence<axis=0>(all)"""
SEQUENCES = {
    "chunks": """s = SplitToSequence<axis=1>(x, four) a = SequenceAt(s, last) b = SequenceAt(s, zero)
        y = Concat<axis=1>(a, b)""",
    "a dynamic axis": "s = SplitToSequence(x, two) y = SequenceAt(s, one)",
    "listed sizes": "s = SplitToSequence<axis=-1>(x, sizes) y = SequenceAt(s, one)",
    "unbind and stack": """s = SplitToSequence<axis=1, keepdims=0>(x) t = SequenceErase(s, one)
        y = ConcatFromSequence<axis=0, new_axis=1>(t)""",
    "a list": """m = Neg(x) s = SequenceConstruct(x, x) t = SequenceInsert(s, m, last) u = SequenceErase(t)
        y = ConcatFromSequence<axis=1>(u)""",
    "a loop": GATHERING_LOOP,
}


def with_sequence(body, shape="n,6"):
    constants = {"zero": 0, "one": 1, "two": 2, "four": 4, "last": -1, "sizes": [1, 3, 2], "yes": True}
    return model_of(13, f"(float[{shape}] x) => (float[a,b] y) {{ {body} }}", **constants)


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_sequence_is_removed(name, tmp_path):
    result = repaired(with_sequence(SEQUENCES[name]), tmp_path, "10.3", "sequence", is_compared=False, n=5)
    assert not [op for op in operators(result) if "Sequence" in op or op == "Loop"]


def test_a_sequence_of_dynamic_length_stays(tmp_path):
    _, report = fixed(saved(with_sequence(GATHERING_LOOP, "n,h"), tmp_path), "--tensorrt", "10.3", status=1)
    assert report["remaining"][0]["code"] == "sequence" and "varies" in report["remaining"][0]["message"]

"""Each elementwise operator on every pair of its type's edge values, where two devices are most apt to part."""

import itertools
import math
import operator

import numpy as np
import pytest
from harness import tensor_info
from model_runner import DEVICE, Runner, assert_same
from onnx import defs, helper


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with Runner(DEVICE, tmp_path_factory.mktemp("edges")) as runner:
        yield runner


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def places(count):
    """A negative count shifts every bit out, as too large a one does."""
    return count if 0 <= count < 64 else 64


# Operator, attributes and the exact result. Python's integers never overflow; the test wraps them afterwards.
INTEGER_FORMS = [
    ("Abs", {}, abs),
    ("Neg", {}, operator.neg),
    ("Sign", {}, lambda a: (a > 0) - (a < 0)),
    ("BitwiseNot", {}, operator.invert),
    ("Add", {}, operator.add),
    ("Sub", {}, operator.sub),
    ("Mul", {}, operator.mul),
    ("Div", {}, quotient),
    ("Mod", {}, lambda a, b: a % b if b else 0),
    ("Mod", {"fmod": 1}, lambda a, b: a - quotient(a, b) * b if b else 0),
    ("Min", {}, min),
    ("Max", {}, max),
    ("Less", {}, operator.lt),
    ("GreaterOrEqual", {}, operator.ge),
    ("Equal", {}, operator.eq),
    ("BitwiseAnd", {}, operator.and_),
    ("BitwiseOr", {}, operator.or_),
    ("BitwiseXor", {}, operator.xor),
    ("BitShift", {"direction": "LEFT"}, lambda a, b: a << places(b)),
    ("BitShift", {"direction": "RIGHT"}, lambda a, b: a >> places(b)),
]
NAMED_AS_IN_NUMPY = ["Abs", "Sign", "Reciprocal", "Sqrt", "Exp", "Log", "Floor", "Ceil", "Tanh"]
FLOAT_FORMS = [
    *((name, {}, getattr(np, name.lower())) for name in NAMED_AS_IN_NUMPY),
    ("Round", {}, np.rint),
    ("Erf", {}, np.vectorize(math.erf)),
    ("Relu", {}, lambda a: np.maximum(a, 0)),
    ("Sigmoid", {}, lambda a: 1 / (1 + np.exp(-a))),
    ("Softplus", {}, lambda a: np.logaddexp(a, 0)),
    ("LeakyRelu", {"alpha": 0.25}, lambda a: np.where(a < 0, a / 4, a)),
    ("IsNaN", {}, np.isnan),
    ("IsInf", {}, np.isinf),
    ("Add", {}, np.add),
    ("Sub", {}, np.subtract),
    ("Mul", {}, np.multiply),
    ("Div", {}, np.divide),
    ("Pow", {}, np.power),
    ("Mod", {"fmod": 1}, np.fmod),
    ("Min", {}, np.minimum),
    ("Max", {}, np.maximum),
    ("Less", {}, np.less),
    ("GreaterOrEqual", {}, np.greater_equal),
    ("Equal", {}, np.equal),
]
PREDICATES = {"Less", "GreaterOrEqual", "Equal", "IsNaN", "IsInf"}
INTEGER_TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOAT_SIZES = [0.0, 1e-20, 0.5, 1, 2, 2.5, 3, 80, 200, 2**23 + 1, 3e38, math.inf]
FLOAT_EDGES = np.float32([math.nan, *FLOAT_SIZES, *np.negative(FLOAT_SIZES)])


def integer_edges(dtype):
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    edges = {low, low + 1, -bits, -3, -1, 0, 1, 2, 7, bits - 1, bits, 65, high // 2, high // 2 + 1, high - 1, high}
    return np.array(sorted(edge for edge in edges if edge >= low), dtype)


def pairs_of(edges):
    return np.array(list(itertools.product(edges, repeat=2))).T


def operand_count(name):
    return min(defs.get_schema(name).max_input, 2)


def outputs_of(run, nodes, **inputs):
    """`nodes` are an operator, the names of its inputs and its attributes. Each gives one output."""
    made = [helper.make_node(name, reads, [f"y{i}"], **attributes) for i, (name, reads, attributes) in enumerate(nodes)]
    ports = [tensor_info(name, value.shape, value.dtype) for name, value in inputs.items()]
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in made]
    graph = helper.make_graph(made, "edges", ports, outputs)
    return run(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), inputs)


def results(run, forms, edges):
    """For each form: its title, its oracle, the operands and what Kiln makes of them."""
    a, b = pairs_of(edges)
    nodes = [(name, ["a", "b"][: operand_count(name)], attributes) for name, attributes, _ in forms]
    for (name, attributes, oracle), got in zip(forms, outputs_of(run, nodes, a=a, b=b), strict=True):
        assert got.dtype == (bool if name in PREDICATES else edges.dtype)
        yield f"{name} {attributes}", oracle, (a, b)[: operand_count(name)], got


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers_wrap_around_and_never_trap(run, dtype):
    limits = np.iinfo(dtype)
    for title, oracle, operands, got in results(run, INTEGER_FORMS, integer_edges(dtype)):
        exact = map(oracle, *(operand.tolist() for operand in operands))
        assert got.tolist() == [(value - limits.min) % 2**limits.bits + limits.min for value in exact], title


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers_are_cast_as_in_numpy(run, dtype):
    edges, targets = integer_edges(dtype), [*INTEGER_TYPES, "float32", "float64", "bool"]
    nodes = [("Cast", ["x"], {"to": helper.np_dtype_to_tensor_dtype(np.dtype(target))}) for target in targets]
    assert_same(outputs_of(run, nodes, x=edges), [edges.astype(target) for target in targets], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers_keep_their_order_in_reductions_and_scatters(run, dtype):
    a, b = pairs = pairs_of(integer_edges(dtype))
    nodes = [
        *((name, ["pairs", "axes"], {"keepdims": 0}) for name in ("ReduceMin", "ReduceMax")),
        *(("ScatterElements", ["a", "indices", "b"], {"reduction": name}) for name in ("min", "max")),
        *((name, ["pairs"], {"keepdims": 0}) for name in ("ArgMin", "ArgMax")),
    ]
    got = outputs_of(run, nodes, pairs=pairs, axes=np.int64([0]), a=a, b=b, indices=np.arange(len(a)))
    assert_same(got, [pairs.min(0), pairs.max(0)] * 2 + [pairs.argmin(0), pairs.argmax(0)])


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_quantizing_saturates(run, dtype):
    inputs = {"x": np.float32([-3e38, 0, 3e38]), "scale": np.float32(1), "zero": np.zeros((), dtype)}
    (got,) = outputs_of(run, [("QuantizeLinear", list(inputs), {})], **inputs)
    assert got.tolist() == [np.iinfo(dtype).min, 0, np.iinfo(dtype).max]


def test_floats_pass_infinities_and_nans_on(run):
    for title, oracle, operands, got in results(run, FLOAT_FORMS, FLOAT_EDGES):
        with np.errstate(all="ignore"):
            expected = oracle(*(operand.astype(float) for operand in operands)).astype(got.dtype)
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-7, err_msg=title)

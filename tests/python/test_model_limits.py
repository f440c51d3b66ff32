"""A model past a stated limit is refused at once, and with little memory."""

import os
import subprocess

import pytest
from harness import KILN
from onnx import helper, parser


def parsed(body, functions=""):
    header = '<ir_version: 10, opset_import: ["": 18, "own": 1]>'
    return parser.parse_model(f"{header} g (float[1,1,4,4] x) => (float y) {body} {functions}").SerializeToString()


def field(number, content):
    """The encoding of a protobuf field that has a length."""
    length, size = b"", len(content)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def model_of(graph):
    return b"\x08\x08" + field(7, graph) + field(8, helper.make_opsetid("", 18).SerializeToString())


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return model_of(graph)


def doubling_functions(count):
    header = '<domain: "own", opset_import: ["own": 1]>'
    calls = [f"{header} F{i} (a) => (b) {{ t = own.F{i + 1}(a)  b = own.F{i + 1}(t) }}" for i in range(count)]
    return parsed("{ y = own.F0(x) }", " ".join(calls))


def loop(trips):
    body = "b (int64 i, bool c, float v) => (bool c, float w) { w = Neg(v) }"
    return parsed(f"<int64 n={{{2**50}}}, bool go={{1}}> {{ y = Loop({trips}, x) <body = {body}> }}")


CASES = {
    "1000000 nodes": lambda: model_of(field(1, b"") * 1_000_001),
    "other entries": lambda: model_of(field(1, field(5, b"") * 8_000_001)),
    "nested graphs": lambda: nested_graphs(2000),
    "nested graphs and functions": lambda: parsed(
        "{ y = own.F(x) }", '<domain: "own", opset_import: ["own": 1]> F (a) => (b) { b = own.F(a) }'
    ),
    "functions inlined": lambda: doubling_functions(28),
    "axes in a tensor": lambda: parsed(f"<int64[17] s={{{'1,' * 16}16}}> {{ y = Reshape(x, s) }}"),
    "bytes in a tensor": lambda: parsed("<int64[4] s={1000000,1000000,1,1}> { y = Expand(x, s) }"),
    "bytes in a folded constant": lambda: parsed("<int64[2] s={100000,100000}> { y = ConstantOfShape(s) }"),
    "a folded constant": lambda: parsed("<float a={0}, float b={1e30}, float c={1}> { y = Range(a, b, c) }"),
    "iterations in a loop": lambda: loop('n, ""'),
    "in a loop": lambda: loop('"", go'),
    "pads must lie between": lambda: parsed(f"{{ y = MaxPool<kernel_shape=[1,1], pads=[0,0,0,{2**62}]>(x) }}"),
    "a scale gives an axis": lambda: parsed("<float[4] s={1,1,1e20,1}> { y = Resize(x, , s) }"),
}


def assert_cheap_refusal(path, cause):
    command = [KILN, "build", path, "-o", path.with_name("out.kiln"), "--device", "cpu"]
    # The shell's limit is on the command alone: a child's peak memory would count the tests' own.
    limited = ["sh", "-c", 'ulimit -d 300000; exec "$@"', "sh", *command]
    with subprocess.Popen(limited, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1
    assert cause in said
    assert usage.ru_utime + usage.ru_stime < 1


@pytest.mark.parametrize("cause", CASES)
def test_a_model_past_a_limit_is_refused_cheaply(tmp_path, cause):
    (tmp_path / "model.onnx").write_bytes(CASES[cause]())
    assert_cheap_refusal(tmp_path / "model.onnx", cause)


def test_a_file_past_two_gigabytes_is_refused_unread(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(parsed("{ y = Relu(x) }"))
    os.truncate(path, 2**31)
    assert_cheap_refusal(path, "bytes in its file")

"""Runs the node tests that come with the onnx package. As a program, it rewrites docs/operators.md."""

import itertools
import re
import subprocess
import tempfile
import warnings
from collections import Counter, namedtuple
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from harness import KILN, ROOT
from model_runner import DEVICE, CrashedError, RefusedError, Runner, assert_same
from onnx import numpy_helper

PAGE = ROOT / "docs" / "operators.md"
Operator = namedtuple("Operator", "family name domain needed_inputs note")
Result = namedtuple("Result", "name verdict detail")

# Every refusal must name its cause as one of these does.
REFUSALS = {
    "A data type that Kiln lacks": r"the data type \w+ is not supported|string and sparse",
    "Sequences as inputs or outputs, and optional values": r"sequence, map, optional|is a sequence",
    "An operator that is not listed": r"unsupported operators?: \w",
    "Training mode": r"training mode is not supported",
    "A form that the tables below exclude": r'reduction "mean" is not supported|Scan of opset 8',
}
# A few tests allow almost no absolute error near zero.
ROUNDING = 1e-6


@cache
def operators():
    table = subprocess.run([KILN.with_name("operator_table")], check=True, capture_output=True, text=True).stdout
    return [Operator(*line.split("\t")) for line in table.splitlines()]


@cache
def node_tests():
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return node.collect_testcases(None)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def judge(run, test):
    """The verdict, and what goes with it."""
    inputs, outputs = ([as_array(value) for value in values] for values in test.data_sets[0])
    named = zip((info.name for info in test.model.graph.input), inputs, strict=True)
    try:
        got = run(test.model, {name: value for name, value in named if isinstance(value, np.ndarray | np.generic)})
    except CrashedError:
        return "wrong", "the program died"
    except RefusedError as refusal:
        causes = [cause for cause, pattern in REFUSALS.items() if re.search(pattern, str(refusal))]
        return ("refused", causes[0]) if causes else ("wrong", str(refusal))
    for verdict, atol in (("passed", test.atol), ("rounded", ROUNDING)):
        try:
            assert_same(got, [np.asarray(value) for value in outputs], test.rtol, atol)
        except AssertionError as difference:
            detail = str(difference)
        else:
            return verdict, ""
    return "wrong", detail


def run_node_tests(device):
    with tempfile.TemporaryDirectory() as folder, Runner(device, Path(folder)) as run:
        return [Result(test.name, *judge(run, test)) for test in node_tests()]


def needed_inputs(operator):
    """The names of the inputs that the operator's entry marks."""
    if operator.needed_inputs == "0":
        return ""
    if operator.domain == "plugin":
        return ", ".join(f"input {i}" for i in range(32) if int(operator.needed_inputs) >> i & 1)
    inputs = onnx.defs.get_schema(operator.name).inputs
    return ", ".join(f"`{one.name}`" for i, one in enumerate(inputs) if int(operator.needed_inputs) >> i & 1)


def operator_tables():
    """The part of the page that depends on the operator table alone."""
    lines = []
    for family, group in itertools.groupby(operators(), lambda operator: operator.family):
        members = list(group)
        lines += [f"### {family}", ""]
        name = {one: one.name + ("†" if one.domain == "com.microsoft" else "") for one in members}
        noted = [one for one in members if one.note or needed_inputs(one)]
        if plain := [name[one] for one in members if one not in noted]:
            lines += [", ".join(plain), ""]
        if noted:
            lines += ["| Operator | Needed inputs | Notes |", "|---|---|---|"]
            lines += [f"| {name[one]} | {needed_inputs(one)} | {one.note} |" for one in noted] + [""]
    return "\n".join(lines)


def count_table(results):
    verdicts = Counter(result.verdict for result in results)
    causes = Counter(result.detail for result in results if result.verdict == "refused")
    rows = [
        ("Pass", verdicts["passed"]),
        (f"Miss the test's own tolerance, but lie within {ROUNDING:.0e} of the expected values", verdicts["rounded"]),
        *((f"Refused: {cause[0].lower()}{cause[1:]}", count) for cause, count in causes.most_common()),
        ("Wrong", verdicts["wrong"]),
    ]
    head = f"| Node tests of onnx {onnx.__version__}, on `{DEVICE}` | {len(results):,} |\n|---|---:|\n"
    return head + "".join(f"| {title} | {count:,} |\n" for title, count in rows)


def with_part(page, name, content):
    pattern = rf"(<!-- {name}: .*? -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda match: f"{match[1]}\n{content}\n{match[2]}", page, count=1, flags=re.S)


if __name__ == "__main__":
    page = with_part(PAGE.read_text(), "operators", operator_tables())
    PAGE.write_text(with_part(page, "counts", count_table(run_node_tests(DEVICE))))

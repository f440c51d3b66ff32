"""What doctor and fix print, and how they take bad input."""

import re

import doctor_tables
import numpy as np
import onnx
import pytest
from faulty_models import findings, fixed, model_of, noise, saved
from harness import ROOT, kiln, kiln_json
from onnx.printer import to_text

X = "(float[2,4] x) => (float[2,4] y)"


@pytest.mark.parametrize(("op", "oldest"), [("Relu", "7.1"), ("Round", "8.2"), ("HardSwish", "8.4"), ("Mish", "10.0")])
def test_a_sound_file_gets_its_oldest_release_and_no_change(op, oldest, tmp_path):
    model = model_of(18, X + f"{{ y = {op}(x) }}", {"note": "kept"})
    path = saved(model, tmp_path)
    assert kiln_json("doctor", path) == {"findings": [], "tensorrt": None, "oldest_tensorrt": oldest}
    assert to_text(fixed(path)[0]) == to_text(model)


@pytest.mark.parametrize(
    ("jetpack", "release"),
    [("4", "7.1.3"), ("6", "8.6.2"), ("4.5", "7.1.3"), ("4.6", "8.0.1"), ("4.6.4", "8.2.1"), ("6.2", "10.3.0")],
)
def test_a_jetpack_names_its_release(jetpack, release, tmp_path):
    assert (
        kiln_json("doctor", saved(model_of(11, X + "{ y = Relu(x) }"), tmp_path), "--jetpack", jetpack)["tensorrt"]
        == release
    )


def test_faults_that_hide_each_other_come_in_one_run(tmp_path):
    body = "{ m = Mul(x, k) s = ScatterND(m, i, u) y = HardSwish(s) }"
    path = saved(model_of(14, X + body, k=noise(2), i=[[1]], u=noise(1, 4)), tmp_path)
    assert set(findings(path, "--tensorrt", "7.1", status=1)) == {
        "squeezed-constant",
        "slice-assignment",
        "missing-operator",
    }
    text = kiln("doctor", path, "--tensorrt", "7.1", status=1).stdout
    assert "broadcast dimensions must be conformable" in text
    assert "3 errors with TensorRT 7.1" in text


@pytest.mark.parametrize(
    ("body", "value", "code"),
    [
        ("y = Mul(x, k)", 1e6, "fp16-overflow"),
        ("i = ArgMax<axis=1>(x) f = Cast<to=1>(i) shift = Mul(f, k) y = Add(x, shift)", 30000.0, "fp16-overflow"),
        ("y = Clip(x, k)", -3e38, None),
        ("y = MatMul(x, k)", np.full((4, 4), np.nan), "non-finite-weights"),
        ("y = local.Mystery(x, k)", 1.0, "plugin-needed"),
        ("y = Add(x, nowhere)", 1.0, "invalid-node"),
        ("z = Relu(x)", 1.0, "missing-output"),
    ],
)
def test_faults_of_the_file_itself(body, value, code, tmp_path):
    assert list(findings(saved(model_of(13, X + f"{{ {body} }}", k=value), tmp_path))) == ([code] if code else [])


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<!DOCTYPE html>", "web page"), (b"ftrt" + bytes(99), "TensorRT")]
)
def test_what_is_no_model_is_named(content, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    assert cause in findings(tmp_path / "model.onnx", status=1)["not-a-model"]["message"]
    assert cause in kiln("fix", tmp_path / "model.onnx", "-o", tmp_path / "fixed.onnx", status=1).stderr


@pytest.mark.sanitize
def test_nodes_without_their_inputs_are_faults_and_no_crash(tmp_path):
    model = model_of(13, X + "{ y = Relu(x) }")
    for op in [schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain] + ["BatchedNMS_TRT"]:
        for count in range(4):
            model.graph.node.append(onnx.helper.make_node(op, ["x"] * count, [f"{op}{count}"]))
    for release in ("7.1", "8.2", "11"):
        assert "invalid-node" in findings(saved(model, tmp_path), "--tensorrt", release, status=1)


@pytest.mark.sanitize
@pytest.mark.parametrize("op", ["QLinearMatMul", "QLinearConv"])
def test_a_faulty_scale_in_a_node_that_is_cut_short_is_no_crash(op, tmp_path):
    for inputs in ("x, bad", "x, bad, x", "x, bad, x, x, bad"):
        path = saved(model_of(13, X + f"{{ y = {op}({inputs}) }}", bad=-1.0), tmp_path)
        assert "bad-scale" in findings(path, status=1)
        assert "its scale is negative" in kiln("build", path, "-o", tmp_path / "m.kiln", status=1).stderr


@pytest.mark.parametrize("node", ["CumSum(x, none)", "OneHot(x, none, pair)"])
def test_an_empty_tensor_where_a_number_belongs_is_named(node, tmp_path):
    model = model_of(13, X + f"{{ y = {node} }}", none=np.zeros(0, np.int64), pair=[0.0, 1.0])
    finding = findings(saved(model, tmp_path), "--tensorrt", "7.1", status=1)["missing-operator"]
    assert not finding["repairable"] and '"none" holds 0 numbers' in finding["message"]


@pytest.mark.sanitize
@pytest.mark.parametrize("scale", [4e18, 1e19, np.inf])
def test_a_resize_by_a_huge_scale_is_listed_and_left(scale, tmp_path):
    model = model_of(13, X + "{ y = Resize(x, , scales) }", scales=[1.0, scale])
    assert not findings(saved(model, tmp_path), "--tensorrt", "7.1", status=1)["resize-mode"]["repairable"]


def test_a_fault_that_no_repair_removes_ends_in_a_message(tmp_path):
    path = saved(model_of(13, "(uint8[4] x) => (float y) { y = Constant<value_float=1.0>(x) }"), tmp_path)
    assert "comes back after each repair" in kiln("doctor", path, "--tensorrt", "8.6", status=1).stderr


@pytest.mark.parametrize(
    "options", ["--tensorrt 6", "--tensorrt eight", "--jetpack 3.3", "--tensorrt 8.2 --jetpack 4.6"]
)
def test_a_wrong_release_is_wrong_usage(options):
    kiln("doctor", "model.onnx", *options.split(), status=2)


def test_the_original_is_never_replaced(tmp_path):
    path = saved(model_of(14, X + "{ y = HardSwish(x) }"), tmp_path)
    before = path.read_bytes()
    (tmp_path / "link.onnx").symlink_to(path)
    kiln("fix", path, "-o", tmp_path / "link.onnx", "--tensorrt", "8.2", status=1)
    assert path.read_bytes() == before


NARROWED = "[W] [TRT] Your ONNX model has been generated with INT64 weights"
LOGS = [
    (
        f"""&&&& RUNNING TensorRT.trtexec [TensorRT v8001] # trtexec --onnx=m.onnx\n{NARROWED}
        [E] Error[4]: Mul_378: broadcast dimensions must be conformable
        [E] [TRT] ModelImporter.cpp:720: While parsing node number 378 [Mul -> "668"]:
        name: "Mul_378"
        [E] Engine set up failed""",
        ("8.0", ["squeezed-constant", "clamped-int64"], "Mul_378"),
    ),
    (
        """[I] TensorRT version: 8.2.1
        [I] [TRT] No importer registered for op: Mod. Attempting to import as plugin.
        [E] [TRT] While parsing node number 9 [Mod -> "label"]:
        [8] Assertion failed: creator && "Plugin not found, are the plugin name, version, and namespace correct?" """,
        ("8.2", ["missing-operator"], "Mod:label"),
    ),
    (
        "&&&& RUNNING TensorRT.trtexec [TensorRT v100300]\n[E] Parsing model failed\n[E] Error[1]: news\n[E] more",
        ("10.3", ["unknown-error"], ""),
    ),
]


@pytest.mark.parametrize(("log", "expected"), LOGS, ids=[expected[1][0] for _, expected in LOGS])
def test_a_log_is_explained(log, expected, tmp_path):
    (tmp_path / "log.txt").write_text(log, encoding="utf-16")
    said = kiln_json("doctor", "--log", tmp_path / "log.txt", status=1)
    assert (said["tensorrt"], [f["code"] for f in said["findings"]], said["findings"][0]["node"]) == expected
    assert "failed" not in said["findings"][0]["tensorrt_message"].split()[-1]


def test_a_log_lends_its_release_to_the_model(tmp_path):
    (tmp_path / "log.txt").write_text(f"[I] TensorRT version: 8.2.1\n{NARROWED}")
    kiln("doctor", "--log", tmp_path / "log.txt")
    path = saved(model_of(14, X + "{ y = HardSwish(x) }"), tmp_path)
    assert "missing-operator" in findings(path, "--log", tmp_path / "log.txt", status=1)


def test_every_code_is_documented():
    source = "".join(
        file.read_text() for part in ("doctor", "repair") for file in (ROOT / "src" / part).rglob("*.[ch]*")
    )
    codes = set(re.findall(r'(?:report\(|\.code =|",|Outcome \w+\{)\s*"([a-z0-9]+(?:-[a-z0-9]+)+)"', source))
    manual = (ROOT / "docs" / "troubleshooting.md").read_text()
    assert len(codes) > 30
    assert not {code for code in codes if f"`{code}`" not in manual}


@pytest.mark.parametrize("page", doctor_tables.PAGES, ids=lambda page: page.name)
def test_the_tables_in_the_manual_are_the_rules(page):
    assert page.read_text() == doctor_tables.current_text(page), "run tests/python/doctor_tables.py"

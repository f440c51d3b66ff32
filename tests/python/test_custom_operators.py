"""Plugins: the example, and one that uses the rest of the ABI and goes wrong when asked to."""

import subprocess

import numpy as np
import onnx
import pytest
from harness import ROOT, kiln, kiln_json, run_model
from onnx import numpy_helper
from package_models import DEVICE, kilnrt

# Relay copies its last input to its output by way of the workspace, on a GPU with the driver's own calls.
RELAY = r"""
#include <dlfcn.h>
#include <kiln/custom_operator.h>
#include <string.h>

static const kiln_operand* source(const kiln_call* call) { return &call->inputs[call->input_count - 1]; }
static int asks(const kiln_call* call, const char* fault) {
  return call->attribute_count > 0 && strcmp(call->attributes[0].texts[0], fault) == 0;
}
static const char* infer(kiln_call* call) {
  if (call->input_count == 2 && call->inputs[0].type != 0) return "the first input should be left out";
  if (!asks(call, "untyped")) call->outputs[0] = *source(call);
  call->workspace_bytes = 4;
  for (int axis = 0; axis < source(call)->rank; ++axis) call->workspace_bytes *= source(call)->shape[axis];
  if (asks(call, "negative")) call->outputs[0].shape[0] = -1;
#ifdef CHANGED
  call->outputs[0].shape[0] += 1;
#endif
  return NULL;
}
static const char* on_cpu(const kiln_call* call) {
  if (asks(call, "fails")) return "it was asked to fail";
  memcpy(call->workspace, source(call)->data, call->workspace_bytes);
  memcpy(call->outputs[0].data, call->workspace, call->workspace_bytes);
  return NULL;
}
static const char* on_gpu(const kiln_call* call) {
  if (asks(call, "fails")) return "it was asked to fail";
  int (*copy)(void*, const void*, size_t, void*) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2");
  const int failed = copy(call->workspace, source(call)->data, call->workspace_bytes, call->stream) ||
                     copy(call->outputs[0].data, call->workspace, call->workspace_bytes, call->stream);
  return failed ? "the copy failed" : NULL;
}
const kiln_operator* kiln_plugin_operator(size_t index) {
  static const kiln_operator all[] = {{sizeof *all, NULL, "Relay", infer, on_cpu, on_gpu},
                                      {sizeof *all, "test", "GpuRelay", infer, NULL, on_gpu}};
  return index < 2 ? all + index : NULL;
}
"""
RNG = np.random.default_rng(0)
X, TABLE = RNG.normal(size=(2, 16, 3, 4)).astype(np.float32), RNG.normal(size=(5, 16)).astype(np.float32)
FILTERS = np.eye(16, dtype=np.float32)[::-1, :, None, None]


def compiled(path, source, *flags):
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", *flags, "-xc", "-", "-lm", "-ldl", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return compiled(
        tmp_path_factory.mktemp("plugin") / "libdistances.so", (ROOT / "examples/plugin/distances.c").read_text()
    )


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("plugin") / "librelay.so", RELAY)


def saved(folder, body):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        test (float[2, 16, 3, 4] x) => (y) <int64[2] by_rows = {{-1, 16}}> {{ {body} }}""")
    model.graph.initializer.extend([numpy_helper.from_array(TABLE, "table"), numpy_helper.from_array(FILTERS, "w")])
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


DISTANCES = "rows = Reshape(x, by_rows)  y = example.Distances<squared = 1>(rows, table)"


def test_the_example_runs_from_a_model_and_from_an_engine(tmp_path, example):
    model, engine, options = saved(tmp_path, DISTANCES), tmp_path / "m.kiln", ("--device", DEVICE, "--plugins", example)
    expected = np.square(X.reshape(-1, 1, 16) - TABLE).sum(2)
    np.testing.assert_allclose(run_model(model, {"x": X}, *options)[0], expected, rtol=1e-5)
    kiln("build", model, "-o", engine, *options)
    np.testing.assert_allclose(run_model(engine, {"x": X}, *options)[0], expected, rtol=1e-5)
    kiln("verify", engine, *options)

    assert "example.Distances from libdistances.so" in kiln("inspect", engine).stdout
    refusal = kiln("bench", engine, status=1).stderr
    assert "needs the custom operator example.Distances from libdistances.so" in refusal and "--plugins" in refusal
    refusal = kiln("bench", model, status=1).stderr
    assert "unsupported operator: example.Distances" in refusal and "--plugins" in refusal


def test_operands_are_dense_floats_between_convolutions(tmp_path, relay):
    body = """a = Conv(x, w)  b = any.Relay("", a)  c = Conv(b, w)  d = Conv(a, w)  e = Relay(d)
        y = Concat<axis = 1>(c, e)"""
    model, options = saved(tmp_path, body), ("--device", DEVICE, "--effort", 0, "--plugins", relay)
    np.testing.assert_allclose(run_model(model, {"x": X}, *options)[0], np.tile(X, (1, 2, 1, 1)), rtol=1e-3)
    assert [layer["tactic"] for layer in kiln_json("inspect", model, *options)["layers"]].count("plugin") == 2


def test_python_loads_a_plugin_once(tmp_path, example):
    assert kilnrt.load_plugin(example) == kilnrt.load_plugin(example) == ["example.Distances"]
    engine = kilnrt.build(saved(tmp_path, DISTANCES), device=DEVICE, effort=0)
    assert engine.run(X)[0].shape == (24, 5)
    assert engine.metadata["kiln.custom_operators"] == "example.Distances from libdistances.so"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = example.Distances(x, table)", "example.Distances: it takes two tables"),
        ('y = Relay<fault = "untyped">(x)', "Relay gave output 0 the type 0"),
        ('y = Relay<fault = "negative">(x)', "Relay gave output 0 the shape [-1, 16, 3, 4]"),
        ('[here] y = Relay<fault = "fails">(x)', 'node "here": Relay: it was asked to fail'),
        ("y = other.Distances(x, table)", "unsupported operator: other.Distances"),
    ],
)
def test_an_operators_faults_are_named(tmp_path, example, relay, body, message):
    options = "--device", DEVICE, "--plugins", example, "--plugins", relay
    assert message in kiln("bench", saved(tmp_path, body), *options, status=1).stderr


def test_an_operator_for_the_gpu_is_refused_on_the_cpu(tmp_path, relay):
    options = "-o", tmp_path / "m.kiln", "--device", "cpu", "--plugins", relay
    assert "runs only on a GPU" in kiln("build", saved(tmp_path, "y = test.GpuRelay(x)"), *options, status=1).stderr


def test_libraries_that_are_no_plugins_or_other_ones(tmp_path, relay):
    model = saved(tmp_path, "y = Relay(x)")
    changed = compiled(tmp_path / "libchanged.so", RELAY, "-DCHANGED")
    for library, message in (
        (tmp_path / "absent.so", "no such file"),
        (model, "cannot be loaded"),
        (compiled(tmp_path / "libother.so", "int other;"), "lacks the function kiln_plugin_operator"),
        (changed, "has given the operator Relay already"),
    ):
        done = kiln("bench", model, "--plugins", relay, "--plugins", library, status=None)
        assert done.returncode != 0 and library.name in done.stderr and message in done.stderr
    kiln("build", model, "-o", tmp_path / "m.kiln", "--device", DEVICE, "--plugins", relay)
    refusal = kiln("bench", tmp_path / "m.kiln", "--plugins", changed, "--no-rebuild", status=1).stderr
    assert "is not as it was built" in refusal

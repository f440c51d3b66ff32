"""The last lines of failing logs, in the forms that each program prints them. All names are invented."""

import pytest
from harness import kiln_json

TRTEXEC = "[01/02/2024-03:04:05] [E] Error[4]: {}\n[01/02/2024-03:04:05] [E] Engine set up failed"
PYTHON = "[01/02/2025-03:04:05] [TRT] [E] {}\nTypeError: a bytes-like object is required, not 'NoneType'"
NO_ENGINE = "WARNING: Deserialize engine failed because file path: /work/birds_b1_gpu0_fp16.engine open error\n"
DEEPSTREAM = NO_ENGINE + "ERROR: [TRT]: {}\nERROR: Build engine failed from config file"
ULTRALYTICS = (
    "[TRT] [E] {}\nTensorRT: export failure 3.1s: 'NoneType' object does not support the context manager protocol"
)

MESSAGES = [
    (
        "if-branches",
        "/neck/If_OutputLayer: IIfConditionalOutputLayer inputs must have the same shape. Shapes are [-1] and [-1,1].",
    ),
    ("unsupported-gpu", "Error Code 9: API Usage Error (Target GPU SM 52 is not supported by this TensorRT release.)"),
    (
        "static-model",
        "pixels: for dimension number 0 in profile 0 does not match network definition (got min=1, opt=2, max=2)",
    ),
    ("static-model", "condition: engineDims.d[i] == dims.d[i]. Static dimension mismatch while setting input shape"),
    ("bad-profile", "Error Code 4: Internal Error (kOPT values for profile 0 violate shape constraints: /neck/Add)"),
    ("mixed-integers", "/neck/Concat: concat input tensors 0 and 1 have incompatible types Int64 and Int32"),
    ("mixed-types", "IMatrixMultiplyLayer must have same input types. `A` is of type Half and `B` is of type Float."),
    ("computed-constant", "(Reshape_5: IShuffleLayer applied to shape tensor must have 0 or 1 reshape dimensions)"),
    (
        "sequence",
        "In node 3 with name: birds and operator: SequenceEmpty (checkSequenceEmpty): UNSUPPORTED_NODE: false",
    ),
    ("missing-operator", "In node 3 with name: birds and operator: Unique (checkUnique): UNSUPPORTED_NODE: false"),
    ("missing-plugin", "3: getPluginCreator could not find plugin: CropAndResize version: 1"),
    ("plugin-needed", "3: getPluginCreator could not find plugin: BirdPooling version: 1"),
    ("refused-form", "Attribute not found: allowzero"),
    ("quantized-type", "IDequantizeLayer::setPrecision: A DequantizeLayer can only run in kINT8 precision"),
    ("cuda-context", "Error Code 1: Cuda Runtime (invalid resource handle)"),
    ("builder-fault", "2: [birds.cpp::count::12] Error Code 2: Internal Error (Assertion wings == 2 failed. )"),
]


def explained(text, folder, status=1):
    (folder / "log.txt").write_text(text)
    return kiln_json("doctor", "--log", folder / "log.txt", status=status)["findings"]


@pytest.mark.parametrize(("code", "message"), MESSAGES, ids=[code for code, _ in MESSAGES])
def test_a_message_is_known_whichever_program_prints_it(code, message, tmp_path):
    for program in (TRTEXEC, PYTHON, DEEPSTREAM, ULTRALYTICS):
        errors = [f for f in explained(program.format(message), tmp_path) if f["severity"] == "error"]
        assert [f["code"] for f in errors] == [code] and message in errors[0]["tensorrt_message"]


NOT_FOUND = '[8] Assertion failed: creator && "Plugin not found, are the plugin name, version, and namespace correct?"'
DUMP = """name: "/head/nest"
op_type: "{}"
attribute {{
  name: "nearest_mode"
}}
[E] --- End node ---
"""


def test_the_node_and_its_operator_are_taken_from_its_dump(tmp_path):
    [finding] = explained(DUMP.format("GridSample") + NOT_FOUND, tmp_path)
    assert finding["node"] == "/head/nest" and "came with TensorRT 8.5" in finding["message"]


def test_a_missing_plugin_is_known_without_its_name(tmp_path):
    assert [f["code"] for f in explained(NOT_FOUND, tmp_path)] == ["missing-operator"]


def test_an_unknown_refusal_of_the_parser_names_the_operator(tmp_path):
    [finding] = explained(DUMP.format("Resize") + "[8] Assertion failed: feathers > 0", tmp_path)
    assert finding["code"] == "refused-form" and "Resize" in finding["message"]


def test_a_consequence_is_not_taken_for_a_cause(tmp_path):
    [finding] = explained("[E] Error[2]: Error Code 2: Internal Error (Assertion engine != nullptr failed. )", tmp_path)
    assert finding["code"] == "unknown-error" and "lines above" in finding["remedy"]


HARMLESS = """&&&& RUNNING TensorRT.trtexec [TensorRT v8502] # trtexec --onnx=birds.onnx --allowGPUFallback
[W] [TRT] Your ONNX model has been generated with INT64 weights. Attempting to cast down to INT32.
[W] [TRT] Skipping tactic 3 due to OutOfMemory
[W] [TRT] Detected layernorm nodes in FP16.
"""


def test_a_harmless_message_is_no_error(tmp_path):
    found = explained(HARMLESS + NO_ENGINE, tmp_path, status=0)
    assert [f["code"] for f in found] == ["out-of-memory", "decomposed-layer-norm", "clamped-int64", "no-engine-yet"]


def test_a_build_that_the_system_ended_is_explained(tmp_path):
    assert [f["code"] for f in explained("Building the engine...\nKilled", tmp_path)] == ["out-of-memory"]

"""Runs models through the model_runner program, which spares the tests a process for each."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
from harness import KILN
from onnx import numpy_helper

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")


class RefusedError(Exception):
    """Kiln turned the model or its inputs down, with a message."""


class CrashedError(Exception):
    """The program died, which no input may cause."""


class Runner:
    def __init__(self, device, folder):
        self.device, self.folder, self.process = device, folder, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.communicate()
            self.process = None

    def __call__(self, model, inputs):
        """The outputs of a ModelProto, for a dictionary of arrays."""
        given = onnx.ModelProto(ir_version=8)
        given.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in inputs.items())
        given.graph.name = "inputs"
        (self.folder / "inputs.onnx").write_bytes(given.SerializeToString())
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        self.process = self.process or subprocess.Popen(
            [KILN.with_name("model_runner"), self.device, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        print(file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            self.__exit__()
            raise CrashedError
        if answer.strip():
            raise RefusedError(answer.strip())
        return [numpy_helper.to_array(tensor) for tensor in onnx.load(self.folder / "outputs.onnx").graph.initializer]


def onnx_runtime(model, inputs):
    """The oracle, with none of its own rewriting."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_same(got, expected, rtol=1e-4, atol=1e-5):
    """Equal types and shapes; floats within the tolerance, and all else exactly."""
    assert [(v.dtype, v.shape) for v in got] == [(v.dtype, v.shape) for v in expected]
    for a, b in zip(got, expected, strict=True):
        if b.dtype.name in ("float16", "float32", "float64"):
            np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=rtol, atol=atol)
        elif b.dtype.name == "bfloat16":
            # Two units in the last place, as ONNX's own test runner allows.
            np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=max(rtol, 2**-6), atol=atol)
        elif b.dtype.name.startswith("float8"):
            np.testing.assert_array_equal(a.astype(float), b.astype(float))
        else:
            np.testing.assert_array_equal(a, b)

"""Small models for the tests of the provider and the backend, and what ONNX Runtime's own provider makes of them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

onnxruntime.disable_telemetry_events()


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def model_of(text, opset=17, **constants):
    """A file's content, from ONNX's text form. `k` and `k2` are 3x3 filters, of 3 and of 8 channels."""
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]> g {text}')
    read = {name for node in model.graph.node for name in node.input}
    filters = {"k": noise(8, 3, 3, 3) / 5, "k2": noise(8, 8, 3, 3) / 8}
    constants |= {name: value for name, value in filters.items() if name in read}
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    onnx.checker.check_model(model)
    return model.SerializeToString()


def expected(model, inputs):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)


NETWORK = model_of("""(float[n,3,h,w] x) => (float[n,8,h,w] y, float[n,8] mean) <int64[2] to = {0, 8}> {
    a = Conv<pads = [1,1,1,1]>(x, k)  b = Relu(a)  y = Conv<pads = [1,1,1,1]>(b, k2)
    pooled = GlobalAveragePool(y)  mean = Reshape(pooled, to) }""")

# Its rows are independent, and an index out of range is an error.
LOOK_UP = model_of("(int64[n,2] at) => (float[n,2,4] rows) { rows = Gather(table, at) }", table=noise(10, 4))

SELECTION = model_of("""(float[n,3,8,8] x) => (int64[4,found] where) <float limit = {1.5}> {
    a = Conv(x, k)  high = Greater(a, limit)  where = NonZero(high) }""")

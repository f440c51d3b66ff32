"""What ONNX Runtime's transformer optimizer writes: its results, with attention as one layer."""

import numpy as np
import pytest
from faulty_models import noise, saved
from harness import kiln, kiln_json
from model_runner import DEVICE, Runner, assert_same, onnx_runtime
from onnx import helper, numpy_helper

B, S, L, N, H = 2, 7, 11, 3, 16
W = N * H


def case(op, inputs, outputs="y", domain="com.microsoft", **attributes):
    """An input is None, a shape for a float input, a list with a shape for weights, or an array of integers."""
    names = ["" if given is None else f"in{i}" for i, given in enumerate(inputs)]
    feeds, weights = {}, []
    for seed, (name, given) in enumerate(zip(names, inputs, strict=True)):
        if isinstance(given, list):
            weights.append(numpy_helper.from_array(noise(*given, seed=seed) / 4, name))
        elif given is not None:
            feeds[name] = noise(*given, seed=seed) if isinstance(given, tuple) else given
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs.split(","), domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split(",") if name],
        weights,
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def flags(*shape):
    return np.int32((noise(*shape) > -0.5) | (np.arange(shape[-1]) == 0))


def packed(*rest, outputs="y", **attributes):
    return case("Attention", [(B, S, 40), [40, 3 * W], [3 * W], *rest], outputs, num_heads=N, **attributes)


def apart(*rest, keys=(B, L, W), outputs="y", **attributes):
    return case("MultiHeadAttention", [(B, S, W), keys, keys, *rest], outputs, num_heads=N, **attributes)


IDS = np.int32(np.abs(noise(B, S)) * 3)
ATTENTION = {
    "packed": packed(),
    "lengths": packed(np.int32([3, S]), scale=0.1),
    "ends_and_starts": packed(np.int32([5, S, 0, 2])),
    "flags": packed(flags(B, S), mask_filter_value=-3.0),
    "nothing_seen": packed(np.int32([0, 4]), mask_filter_value=float(np.finfo(np.float32).min)),
    "flags_for_each_query": packed(flags(B, S, S)),
    "causal_with_a_past": packed(flags(B, S + 4), (2, B, N, 4, H), outputs="y,present", unidirectional=1),
    "score_bias": packed(None, None, (1, N, S, S)),
    "wider_values": case("Attention", [(B, S, 40), [40, 4 * W], [4 * W]], num_heads=N, qkv_hidden_sizes=[W, W, 2 * W]),
    "apart": apart(),
    "biased_and_masked": apart([3 * W], flags(B, L), (B, N, S, L)),
    "apart_with_lengths": apart(None, np.int32([3, L])),
    "heads_given": apart(keys=(B, N, L, H)),
    "heads_given_with_a_bias": apart([3 * W], keys=(B, N, L, H)),
    "apart_and_causal": apart(keys=(B, S, W), unidirectional=1),
    "cached": apart([3 * W], None, None, (B, N, 4, H), (B, N, 4, H), keys=(B, S, W), outputs="y,k,v", unidirectional=1),
    "standard": case("Attention", [(B, N, S, H), (B, N, L, H), (B, N, L, H), flags(S, L) > 0], domain=""),
    "standard_grouped": case(
        "Attention", [(B, S, W), (B, S, H), (B, S, H)], domain="", q_num_heads=N, kv_num_heads=1, is_causal=1
    ),
}
OTHERS = {
    "skip": case("SkipLayerNormalization", [(B, S, W), (B, S, W), [W], [W], [W]], "y,,,sum", epsilon=0.1),
    "shared_skip": case("SkipLayerNormalization", [(B, S, W), (S, W), [W]]),
    "skip_rms": case("SkipSimplifiedLayerNormalization", [(B, S, W), (B, S, W), [W], [W]], "y,,,sum", epsilon=0.1),
    "rms": case("SimplifiedLayerNormalization", [(B, S, W), [W]], domain=""),
    "embed": case(
        "EmbedLayerNormalization", [IDS, IDS % 2, [20, W], [L, W], [2, W], [W], [W], flags(B, S)], "y,lengths,sum"
    ),
    "embed_at_places": case(
        "EmbedLayerNormalization", [IDS, None, [20, W], [20, W], None, [W], [W], None, IDS[::-1] + 1], "y,lengths"
    ),
    "rows_first": case("FusedMatMul", [(S, B, N, H), (L, B, N, H)], transBatchA=1, transBatchB=1, transB=1, alpha=0.5),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with Runner(DEVICE, tmp_path_factory.mktemp("runner")) as runner:
        yield runner


@pytest.mark.parametrize("name", ATTENTION | OTHERS)
def test_results_are_onnx_runtimes(name, run):
    model, inputs = (ATTENTION | OTHERS)[name]
    assert_same(run(model, inputs), onnx_runtime(model, inputs), atol=1e-4)


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_fused(name, tmp_path):
    kiln("build", saved(ATTENTION[name][0], tmp_path), "-o", tmp_path / "m.kiln", "--device", "cpu", "--effort", 0)
    layers = kiln_json("inspect", tmp_path / "m.kiln")["layers"]
    assert sum("Attention" in layer["op"] for layer in layers) == 1, layers


@pytest.mark.parametrize("together", [2, 3])
def test_packed_operands_are_the_same_as_separate_ones(together, run):
    """ONNX Runtime takes packed ones only on a GPU."""
    model, inputs = apart(keys=(B, S, W))
    parts = list(inputs.values())
    operands = [*parts[:-together], np.stack([x.reshape(B, S, N, H) for x in parts[-together:]], 3)]
    assert_same(run(*case("MultiHeadAttention", operands, num_heads=N)), onnx_runtime(model, inputs))

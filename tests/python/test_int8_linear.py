"""Calibration of a transformer's linear layers, against ONNX Runtime in FP32."""

import numpy as np
import pytest
from faulty_models import model_of, noise, saved
from harness import kiln, kiln_json, run_model
from model_runner import DEVICE, onnx_runtime

TOKENS, WIDTH, HIDDEN = 48, 64, 128
HEADS = " ".join(
    f"{n}1 = MatMul(n, w{n})  {n}2 = Reshape({n}1, apart)  {n} = Transpose<perm={order}>({n}2)"
    for n, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
)
BLOCK = f"""(float[b,{TOKENS},{WIDTH}] x) => (float[b,{TOKENS},{WIDTH}] y) {{
    n = LayerNormalization(x, gain, shift)  {HEADS}  r = MatMul(q, k)  s = Div(r, four)  p = Softmax(s)
    a = MatMul(p, v)  t = Transpose<perm=[0,2,1,3]>(a)  j = Reshape(t, whole)  o = MatMul(j, wo)  h = Add(x, o)
    m = LayerNormalization(h, gain, shift)  u = MatMul(m, up)  g = Gelu(u)  d = MatMul(g, down)  y = Add(h, d) }}"""


def block(outlier=1.0):
    """A few channels of each LayerNorm are `outlier` times as large, and lie far from 0."""
    gain = np.where(np.arange(WIDTH) % 16 == 3, outlier, 1.0)
    weights = {name: noise(WIDTH, WIDTH, seed=i) / 8 / gain[:, None] for i, name in enumerate(["wq", "wk", "wv"])}
    weights |= {"wo": noise(WIDTH, WIDTH, seed=3) / 8, "down": noise(HIDDEN, WIDTH, seed=4) / 11}
    shapes = {"apart": [0, 0, 4, 16], "whole": [0, 0, WIDTH]}
    up = noise(WIDTH, HIDDEN, seed=5) / 8 / gain[:, None]
    return model_of(20, BLOCK, gain=gain, shift=(gain > 1) * gain * 2.0, four=4.0, up=up, **weights, **shapes)


def built(model, folder, samples, *options):
    """The engine, and its layers."""
    (folder / "samples").mkdir(exist_ok=True)
    for index, sample in enumerate(samples):
        np.save(folder / "samples" / f"{index}.npy", sample)
    source = ("--calibrate", folder / "samples") if len(samples) > 0 else ()
    kiln("build", saved(model, folder), "-o", folder / "m.kiln", "--device", DEVICE, "--effort", 0, *source, *options)
    return folder / "m.kiln", kiln_json("inspect", folder / "m.kiln")["layers"]


def error_of(engine, model, x):
    expected = onnx_runtime(model, {"x": x})[0]
    return np.linalg.norm(run_model(engine, {"x": x})[0] - expected) / np.linalg.norm(expected)


def products(layers):
    return [layer["precision"] for layer in layers if layer["op"] == "Conv"]


SAMPLES, UNSEEN = noise(6, 1, TOKENS, WIDTH, seed=7), noise(3, TOKENS, WIDTH, seed=8)
BATCHES = ("--min-shape", f"1x{TOKENS}x{WIDTH}", "--max-shape", f"3x{TOKENS}x{WIDTH}")


@pytest.mark.parametrize("outlier", [1, 100])
def test_every_linear_layer_is_int8_at_no_launch(outlier, tmp_path):
    model = block(outlier)
    engine, layers = built(model, tmp_path, SAMPLES, *BATCHES)
    assert set(products(layers)) == {"int8"}
    assert {layer["op"] for layer in layers} == {"Normalize", "Conv", "Attention"}
    # The batch of 2 is planned from the engine file's ranges.
    assert max(error_of(engine, model, UNSEEN[:count]) for count in (2, 3)) < 0.025


@pytest.mark.parametrize("method", ["mse", "min-max"])
def test_saved_ranges_cover_the_linear_layers(method, tmp_path):
    model, cache = block(), tmp_path / "m.cache"
    built(model, tmp_path, SAMPLES, *BATCHES, "--calibration-method", method, "--save-ranges", cache)
    assert {"n", "j", "m", "g"} <= {line.split(":")[0] for line in cache.read_text().splitlines()}
    engine, layers = built(model, tmp_path, [], *BATCHES, "--ranges", cache)
    assert set(products(layers)) == {"int8"} and error_of(engine, model, UNSEEN) < 0.03


def one_layer():
    text = f"(float[1,{TOKENS},{HIDDEN}] x) => (float[1,{TOKENS},{WIDTH}] y) {{ r = Relu(x)  y = MatMul(r, w) }}"
    return model_of(17, text, w=noise(HIDDEN, WIDTH))


def test_a_layer_stays_out_where_huge_tokens_would_drown_the_others(tmp_path):
    samples = noise(4, 1, TOKENS, HIDDEN)
    assert products(built(one_layer(), tmp_path, samples)[1]) == ["int8"]
    samples[:, :, 0] *= 200
    assert "int8" not in products(built(one_layer(), tmp_path, samples)[1])


def test_a_neuron_that_the_samples_never_woke_is_not_clipped(tmp_path):
    samples, x = noise(4, 1, TOKENS, HIDDEN), noise(1, TOKENS, HIDDEN, seed=1)
    samples[..., :40] = -1
    engine, layers = built(one_layer(), tmp_path, samples)
    assert products(layers) == ["int8"] and error_of(engine, one_layer(), x) < 0.03


def test_a_small_head_stays_out(tmp_path):
    text = f"""(float[1,{TOKENS},{WIDTH}] x) => (float[1,8] y) {{
        a = MatMul(x, w)  r = Tanh(a)  first = Gather<axis=1>(r, zero)  y = Gemm(first, head) }}"""
    model = model_of(17, text, w=noise(WIDTH, HIDDEN * 4) / 8, head=noise(HIDDEN * 4, 8), zero=0)
    assert [precision == "int8" for precision in products(built(model, tmp_path, SAMPLES)[1])] == [True, False]

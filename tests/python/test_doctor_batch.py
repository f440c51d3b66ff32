"""--dynamic-batch on transformers that were exported, and then simplified, at a batch of 1."""

import numpy as np
import pytest
from faulty_models import assert_same, fixed, model_of, noise, reference, saved

# 6 tokens of width 8, in 2 heads of 4.
CONSTANTS = {
    "w": noise(8, 8),
    "heads": [6, 2, 4],
    "rows": [6, 8],
    "time_first": [6, 1, 8],
    "tokens": [1, 6, 8],
    "by_head": [1, 6, 2, 4],
    "merged": [2, 6, 4],
}
ATTEND = """h = Reshape(p, heads) q = Transpose<perm=[1,0,2]>(h) k = Transpose<perm=[1,2,0]>(h) s = MatMul(q, k)
    a = Softmax<axis=-1>(s) m = MatMul(a, q) t = Transpose<perm=[1,0,2]>(m) r = Reshape(t, rows) o = Gemm(r, w)"""
BODIES = {
    # torch.nn.MultiheadAttention: [length, batch * heads, width], and then [length * batch, width].
    "attention": (
        f"""l = Transpose<perm=[1,0,2]>(x) p = MatMul(l, w) {ATTEND}
        b = Reshape(o, time_first) z = Transpose<perm=[1,0,2]>(b) y = Add(x, z)""",
        {},
    ),
    "attention without its Transpose nodes": (
        f"f = Reshape(x, rows) p = Gemm(f, w) {ATTEND} z = Reshape(o, tokens) y = Add(x, z)",
        {},
    ),
    "a Reshape that became a Transpose": (
        """h = Reshape(x, by_head) t = Transpose<perm=[0,2,1,3]>(h) m = Reshape(t, deep) e = Concat<axis=1>(m, m)
        weights = Transpose<perm=[2,0,1,3]>(h) p = Mul(e, weights) y = Reshape(p, wide)""",
        {"deep": [2, 1, 6, 4], "wide": [1, 6, 16]},
    ),
    "constant queries": (
        """h = Reshape(x, by_head) t = Transpose<perm=[0,2,3,1]>(h) k = Reshape(t, keys) s = MatMul(queries, k)
        y = Reshape(s, scores)""",
        {"keys": [2, 4, 6], "queries": noise(2, 3, 4), "scores": [1, 6, 6]},
    ),
    "constant values under a computed shape": (
        "s = Shape(x) v = Reshape(values, s) y = Mul(x, v)",
        {"values": noise(1, 48)},
    ),
    "positions added to rows": (
        """l = Transpose<perm=[1,0,2]>(x) r = Reshape(l, rows) o = Gemm(r, w, c)
        b = Reshape(o, time_first) y = Transpose<perm=[1,0,2]>(b)""",
        {"c": noise(6, 8)},
    ),
    "gathered anchors": (
        """m = ReduceMax<axes=[2]>(x) v, at = TopK<axis=1>(m, three) t = Tile(at, times)
        y = GatherElements<axis=1>(anchors, t)""",
        {"three": [3], "times": [1, 1, 4], "anchors": noise(1, 6, 4)},
    ),
}


def frozen(body, constants):
    return model_of(13, f"(float[1,6,8] x) => (float[1,a,b] y) {{ {body} }}", **CONSTANTS, **constants)


@pytest.mark.parametrize("name", BODIES)
def test_each_picture_of_a_batch_gets_what_it_gets_alone(name, tmp_path):
    model = frozen(*BODIES[name])
    result, _ = fixed(saved(model, tmp_path), "--dynamic-batch")
    pictures = noise(3, 6, 8)
    alone = np.concatenate([reference(model, {"x": picture[None]})[0] for picture in pictures])
    assert_same(reference(result, {"x": pictures}), [alone])


def test_pictures_that_still_affect_each_other_are_an_error(tmp_path):
    _, report = fixed(saved(frozen("y = Softmax<axis=0>(x)", {}), tmp_path), "--dynamic-batch", status=1)
    assert report["remaining"][0]["code"] == "baked-batch" and "alone" in report["remaining"][0]["message"]

"""Squeezed constants, assignments to slices, baked batches and spare outputs."""

import numpy as np
import pytest
from faulty_models import (
    assert_same,
    findings,
    fixed,
    inputs_for,
    model_of,
    noise,
    operators,
    reference,
    repaired,
    saved,
)
from harness import kiln, run_model

ANCHORS = noise(1, 3, 1, 1, 2)


def scaled_by(shape, constant, op="Mul"):
    return model_of(13, f"(float[{shape}] x) => (float[{shape}] y) {{ y = {op}(x, k) }}", k=constant)


def two_grids(anchors):
    ports = "(float[1,3,6,6,2] a, float[1,3,3,3,2] b) => (float[1,3,6,6,2] y, float[1,3,3,3,2] z)"
    return model_of(13, ports + "{ y = Mul(a, k) z = Mul(b, k) }", k=anchors)


SQUEEZED = {
    "one way fits": (lambda k: scaled_by("1,5,4,6", k, "Add"), noise(1, 5, 1, 1)),
    "a head settles it": (lambda k: scaled_by("3,3,3,4,2", k), ANCHORS),
    "dynamic sizes": (lambda k: scaled_by("n,3,h,w,2", k), ANCHORS),
    "a grid that hides it": (two_grids, ANCHORS),
}


@pytest.mark.parametrize(("make", "constant"), SQUEEZED.values(), ids=SQUEEZED)
def test_a_squeezed_constant_gets_its_axes_back(make, constant, tmp_path):
    result = repaired(make(constant.squeeze()), tmp_path, None, "squeezed-constant", make(constant), n=2, h=4, w=5)
    assert result.graph.initializer[0].name == "k"


def test_a_build_restores_the_axes_unless_it_is_strict(tmp_path):
    path, sound = saved(two_grids(ANCHORS.squeeze()), tmp_path), two_grids(ANCHORS)
    assert_same(run_model(path, inputs_for(sound), "--precision", "fp32"), reference(sound, inputs_for(sound)))
    kiln("build", path, "-o", tmp_path / "model.kiln", "--strict", status=1)


@pytest.mark.parametrize(("size", "code"), [(5, "squeezed-constant"), (7, "invalid-node")])
def test_both_shapes_are_shown_where_no_single_way_fits(size, code, tmp_path):
    finding = findings(saved(scaled_by("1,5,5,6", noise(size)), tmp_path), status=1)[code]
    assert not finding["repairable"]
    assert all(part in finding["message"] for part in ("1x5x5x6", str(size), "an input", "an initializer"))


def assignment(shape, part):
    indices = np.stack(np.meshgrid(*map(np.arange, shape), indexing="ij"), -1)[part]
    sizes, update = ",".join(map(str, shape)), ",".join(map(str, indices.shape[:-1]))
    text = f"(float[{sizes}] x, float[{update}] u) => (float[{sizes}] y) {{ y = ScatterND(x, i, u) }}"
    return model_of(11, text, i=indices)


@pytest.mark.parametrize(
    "part", [np.s_[:, :, :2], np.s_[:, 1:3, 2:], np.s_[1, :, 4], np.s_[:, :, 1::3], np.s_[:]], ids=str
)
def test_an_assignment_becomes_slices(part, tmp_path):
    result = repaired(assignment((2, 4, 9), part), tmp_path, "7.1", "slice-assignment")
    assert "ScatterND" not in operators(result)


@pytest.mark.parametrize("rows", ["one, height, one", "last, height, one", "zero, last, one"])
def test_an_assignment_along_a_dynamic_axis(rows, tmp_path):
    text = f"""(float[h] x) => (float[h] y) {{ s = Shape(x) height = Gather(s, zero) last = Sub(height, one)
        r = Range({rows}) i = Unsqueeze<axes=[1]>(r) old = Gather(x, r) u = Exp(old) y = ScatterND(x, i, u) }}"""
    result = repaired(model_of(11, text, zero=0, one=1), tmp_path, "8.0", "slice-assignment", h=7)
    assert "ScatterND" not in operators(result)


def exported(batch, is_dynamic=False):
    """Each way in which a trace holds on to its batch."""
    size = "n" if is_dynamic else batch
    text = f"""(float[{size},4,2,2] x) => (float[{size},17,4] y) {{
        split = Reshape(x, halves) turned = Transpose<perm=[1,0,2]>(split) back = Transpose<perm=[1,0,2]>(turned)
        whole = Reshape(back, maps) big = Resize(whole, , , sizes) moved = Add(big, grid)
        t = Transpose<perm=[0,2,3,1]>(moved) rows = Reshape(t, table) y = Concat<axis=1>(token, rows) }}"""
    each = {"grid": noise(1, 4, 4, 4).repeat(batch, 0), "token": noise(1, 1, 4).repeat(batch, 0)}
    return model_of(
        13, text, halves=[2 * batch, 2, 4], maps=[batch, 4, 2, 2], sizes=[batch, 4, 4, 4], table=[batch, -1, 4], **each
    )


@pytest.mark.parametrize(("batch", "is_dynamic"), [(1, False), (4, False), (1, True)])
def test_the_batch_is_made_dynamic(batch, is_dynamic, tmp_path):
    path = saved(exported(batch, is_dynamic), tmp_path)
    assert ("baked-batch" in findings(path, status=0)) == is_dynamic
    result, report = fixed(path, "--dynamic-batch")
    inputs = inputs_for(exported(3))
    assert_same(reference(result, inputs), reference(exported(3), inputs))
    assert result.graph.output[0].type.tensor_type.shape.dim[0].dim_param
    assert [c["largest_difference"] for c in report["comparisons"]] == [0, 0]


def test_a_batch_that_is_summed_away_is_reported(tmp_path):
    model = model_of(11, "(float[1,4] x) => (float[1,4] y) { y = ReduceSum<axes=[0]>(x) }")
    assert fixed(saved(model, tmp_path), "--dynamic-batch", status=1)[1]["remaining"][0]["code"] == "baked-batch"


def test_outputs_are_chosen_and_the_rest_stays(tmp_path):
    text = "(float[n,4] x) => (float[n,4] y, float[n,4] raw) { raw = Mul(x, k) s = Sigmoid(raw) y = Add(s, b) }"
    model = model_of(13, text, {"author": "someone"}, k=2.0, b=1.0)
    path = saved(model, tmp_path)
    assert "--outputs y" in findings(path, status=0)["spare-output"]["remedy"]
    result, _ = fixed(path, "--outputs", "s")
    assert (operators(result), [t.name for t in result.graph.initializer]) == (["Mul", "Sigmoid"], ["k"])
    assert (result.metadata_props, result.graph.input) == (model.metadata_props, model.graph.input)
    inputs = inputs_for(model, n=3)
    assert_same(reference(result, inputs), [reference(model, inputs)[0] - 1])
    assert "nowhere" in kiln("fix", path, "-o", tmp_path / "other.onnx", "--outputs", "nowhere", status=1).stderr


def test_rows_of_several_pictures_that_interleave_are_reported(tmp_path):
    model = model_of(11, "(float[1,4] x) => (float[4,2] y) { r = Reshape(x, k) y = Concat<axis=0>(r, r) }", k=[2, 2])
    [finding] = fixed(saved(model, tmp_path), "--dynamic-batch")[1]["remaining"]
    assert (finding["code"], finding["node"]) == ("baked-batch", "Concat:y")


def test_a_size_that_is_dynamic_only_in_name_is_found(tmp_path):
    model = model_of(11, "(float[n,3,h,w] x) => (float[n,3,h,w] y) { y = Add(x, grid) }", grid=noise(1, 1, 416, 1))
    assert "1x3x416x416" in findings(saved(model, tmp_path), status=0)["baked-size"]["message"]

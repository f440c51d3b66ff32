"""Calibration takes what the user meant, and says what it took."""

import shutil

import numpy as np
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE, noise, save_picture
from harness import kiln, save_model, tensor_info
from onnx.helper import make_node
from package_models import conv_model, kilnrt


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "samples").mkdir()
    return tmp_path / "samples"


def calibrate(model, folder, *options, status=0):
    engine = folder.parent / "int8.kiln"
    return kiln("build", model, "-o", engine, "--effort", 0, "--calibrate", folder, *options, status=status).stderr


def test_a_stray_array_does_not_replace_the_pictures(folder):
    shutil.copy(EXAMPLE_PICTURE, folder)
    np.save(folder / "input.npy", np.ones((1, 3, 8, 8), np.float32))
    assert "shapes.jpg and input.npy" in calibrate(EXAMPLE, folder, status=1)


def test_blank_pictures_do_not_count(folder):
    save_picture(folder / "lens-cap.png", noise(30, 50) // 100)
    assert "blank" in calibrate(EXAMPLE, folder, status=1)
    shutil.copy(EXAMPLE_PICTURE, folder)
    said = calibrate(EXAMPLE, folder)
    assert "on 1 picture in" in said and "--resize letterbox --pad 114 --color rgb --mean 0 --scale 1/255" in said


def test_blank_arrays_are_refused(tmp_path):
    model = conv_model(tmp_path / "m.onnx", (1, 3, 16, 16))
    letterboxed = np.pad(np.zeros((1, 3, 10, 16), np.float32), [(0, 0), (0, 0), (3, 3), (0, 0)], constant_values=0.45)
    with pytest.raises(kilnrt.Error, match="blank"):
        kilnrt.build(model, calibration=[letterboxed, np.ones_like(letterboxed)], device="cpu", effort=0)


@pytest.mark.parametrize("batch", [1, 2, 8])
def test_a_stack_of_samples_gives_the_ranges_of_its_rows(tmp_path, batch):
    rng = np.random.default_rng(0)
    stack = np.float32(rng.random((5, 8, 6, 6)) * np.arange(1, 6)[:, None, None, None])
    nodes = [make_node("Reshape", ["in", "fixed_shape"], ["x"]), make_node("Conv", ["x", "w"], ["y"])]
    constants = {"fixed_shape": np.int64([batch, 8, 6, 6]), "w": np.float32(rng.random((16, 8, 1, 1)))}
    ports = [tensor_info("in", [batch, 8, 6, 6])], [tensor_info("y", None)]
    model = save_model(tmp_path / "m.onnx", nodes, *ports, constants=constants)
    x = np.resize(stack[::-1], (batch, 8, 6, 6))
    whole, by_rows = (
        kilnrt.build(model, calibration=samples, device="cpu", effort=0).run(x)[0]
        for samples in ([stack], list(stack[:, None]))
    )
    np.testing.assert_array_equal(whole, by_rows)
    np.testing.assert_allclose(whole, np.einsum("nchw,kc->nkhw", x, constants["w"][..., 0, 0]), rtol=0.1)


def test_an_unknown_model_is_not_prepared_as_a_yolo(folder, tmp_path):
    model = conv_model(tmp_path / "m.onnx", (1, 3, 16, 16))
    save_picture(folder / "a.png", noise(30, 50))
    assert "--scale" in calibrate(model, folder, status=1)
    assert "--resize stretch --color rgb --mean 127.5 --scale 1/128" in calibrate(
        model, folder, "--mean", 127.5, "--scale", "1/128"
    )


def test_ranges_for_other_levels_are_refused_by_detect(folder):
    shutil.copy(EXAMPLE_PICTURE, folder)
    calibrate(EXAMPLE, folder)
    done = kiln("detect", folder.parent / "int8.kiln", EXAMPLE_PICTURE, "--scale", 1, status=1)
    assert "values up to 255" in done.stderr

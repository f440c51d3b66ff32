"""Engine files as they travel: to later releases, to other machines, and through a shared cache."""

import os
import subprocess

import numpy as np
import pytest
from detectors import detect_objects, noise, save_picture
from engine_fixtures import DETECTORS, FIXTURES, VARIANTS, expected_output, picture, write_model
from harness import KILN, kiln, kiln_json, run_model

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("name", VARIANTS)
def test_an_engine_of_format_1_opens_and_runs(name):
    engine = FIXTURES / f"{name}.kiln"
    info = kiln_json("inspect", engine)
    assert info["device"].startswith("cuda" if name == "cuda" else "cpu")
    assert any(layer["precision"] == "int8" for layer in info["layers"]) == (name == "int8")
    x = picture((2, 3, 10, 6) if name == "dynamic" else (1, 3, 8, 8))
    tolerance = {"int8": 0.05, "cuda": 0.01}.get(name, 1e-4)
    np.testing.assert_allclose(run_model(engine, {"x": x})[0], expected_output(x), atol=tolerance)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_of_format_1_keeps_what_it_was_told(name, tmp_path):
    objects = detect_objects(FIXTURES / f"{name}.kiln", save_picture(tmp_path / "a.png", noise(32, 128)))
    assert objects == [{"class": 1, "label": "b", "score": 0.9, "box": [32, 12, 96, 20]}]


def test_a_cuda_engine_without_a_gpu_runs_on_the_cpu_unless_that_is_forbidden():
    bench = ("bench", FIXTURES / "cuda.kiln", "--duration", 0.01)
    assert "rebuilding for cpu" in kiln(*bench, env=NO_GPU).stderr
    assert "no stored plan fits" in kiln(*bench, "--no-rebuild", env=NO_GPU, status=1).stderr
    assert "cannot use cuda" in kiln(*bench, "--device", "cuda", env=NO_GPU, status=1).stderr


def build_for_a_gpu(model, engine, *options, cache):
    arguments = ("build", model, "-o", engine, "--target", "sm_80", "--shape", "1x3x8x8", *options)
    done = kiln(*arguments, env={"KILN_CACHE_DIR": str(cache)}, status=None)
    if "nvrtc" in done.stderr.lower():
        pytest.skip("needs NVRTC")
    assert done.returncode == 0, done.stderr


def test_a_missing_compiler_is_named_with_its_package(tmp_path):
    arguments = ("build", write_model(tmp_path / "m.onnx"), "--target", "sm_87", "--jetpack", "5.1")
    done = kiln(*arguments, "--shape", "1x3x8x8", "--effort", 0, status=None)
    if done.returncode == 0:
        pytest.skip("needs a machine without NVRTC 11")
    assert "NVRTC 11" in done.stderr and "pip install nvidia-cuda-nvrtc-cu11" in done.stderr


def test_names_do_not_reach_the_kernels_and_the_recipe_can_be_left_out(tmp_path):
    def kernels(name, prefix):
        model = write_model(tmp_path / f"{name}.onnx", prefix)
        build_for_a_gpu(model, tmp_path / f"{name}.kiln", "--no-recipe", cache=tmp_path / name)
        return {entry.name for entry in (tmp_path / name / "kernels").iterdir()}  # named by their source's hash

    assert kernels("plain", "") == kernels("odd", '"*/\n#error ') != set()
    engine = tmp_path / "plain.kiln"
    assert b"ONNX" not in engine.read_bytes()[:4096]
    assert "without its recipe" in kiln("bench", engine, "--device", "cpu", status=1).stderr
    assert "without its recipe" in kiln("build", engine, "-o", tmp_path / "new.kiln", status=1).stderr


def test_processes_share_a_cache(tmp_path):
    model, x = write_model(tmp_path / "model.onnx"), picture((1, 3, 8, 8))
    np.save(tmp_path / "x.npy", x)
    command = [KILN, "run", model, "--precision", "fp32", "--input", tmp_path / "x.npy", "--output-dir"]
    folders = [tmp_path / str(index) for index in range(4)]
    settings = os.environ | {"KILN_CACHE_DIR": str(tmp_path / "cache")}
    for batch in (folders[:3], folders[3:]):
        processes = [subprocess.Popen([*command, folder], env=settings) for folder in batch]
        assert [process.wait() for process in processes] == [0] * len(batch)
    for folder in folders:
        np.testing.assert_allclose(np.load(next(folder.iterdir())), expected_output(x), atol=1e-4)

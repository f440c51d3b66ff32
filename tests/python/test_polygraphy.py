"""The unmodified polygraphy package, with kilnrt.tensorrt standing in for tensorrt."""

import sys

import pytest
from package_models import HAS_GPU, assert_close, conv_model, kilnrt, oracle, random

backend = pytest.importorskip("polygraphy.backend.trt")
trt = pytest.importorskip("kilnrt.tensorrt")


@pytest.fixture(params=["8.6.1", "10.3.0"])
def exported(request, monkeypatch, tmp_path):
    """The model, and its engine's file, as RF-DETR's export makes it."""
    monkeypatch.setattr("polygraphy.config.AUTOINSTALL_DEPS", False)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(trt, "__version__", request.param)
    model = conv_model(tmp_path / "m.onnx", ("n", 3, 16, 16))
    profiles = [
        backend.Profile().add("images", *[(batch, 3, 16, 16) for batch in each]) for each in ((1, 1, 2), (3, 4, 4))
    ]
    config = backend.CreateConfig(fp16=True, profiles=profiles, builder_optimization_level=0)
    network = backend.network_from_onnx_path(str(model))
    engine = backend.engine_from_network(network, config, save_timing_cache=str(tmp_path / "timing.cache"))
    backend.save_engine(engine, str(tmp_path / "m.engine"))
    return model, tmp_path / "m.engine"


def test_it_builds_an_engine_that_kiln_runs(exported):
    model, file = exported
    images = random(3, 3, 16, 16)
    assert backend.engine_from_path(str(file)).num_optimization_profiles == 2
    assert_close(kilnrt.load(file).run(images), oracle(model, images=images), 0.01)


@pytest.mark.skipif(not HAS_GPU, reason="its runner needs the CUDA runtime")
def test_its_runner_gives_what_onnx_runtime_gives(exported):
    model, file = exported
    images = random(3, 3, 16, 16)
    with backend.TrtRunner(backend.EngineFromPath(str(file)), optimization_profile=1) as runner:
        assert_close(list(runner.infer({"images": images}).values()), oracle(model, images=images), 0.01)

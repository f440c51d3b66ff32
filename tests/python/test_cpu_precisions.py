"""--precision bf16 and fp16 on the CPU, against ONNX Runtime. Emulated instructions let any processor take them."""

import numpy as np
import pytest
from faulty_models import model_of, noise, reference, saved
from harness import kiln, kiln_json, run_model

CPU = ("--device", "cpu", "--effort", 0)


@pytest.fixture
def amx(monkeypatch):
    monkeypatch.setenv("KILN_CPU_ISA", "amx-emulated")


def network(side=12, size=1.0):
    text = f"""(float[1,8,{side},{side}] x) => (float[1,16,{side},{side}] y) {{
        a = Conv<pads=[1,1,1,1]>(x, first)  b = Relu(a)  c = Conv<pads=[1,1,1,1]>(b, second)  y = Conv(c, third) }}"""
    weights = {
        "first": noise(64, 8, 3, 3) * size,
        "second": noise(64, 64, 3, 3, seed=1),
        "third": noise(16, 64, 1, 1, seed=2),
    }
    return model_of(17, text, **{name: values.astype(np.float32) for name, values in weights.items()})


def relative_error(engine, model):
    inputs = {"x": noise(1, 8, 12, 12, seed=3)}
    (got,), (expected,) = run_model(engine, inputs), reference(model, inputs)
    return np.abs(got - expected).max() / np.abs(expected).max()


@pytest.mark.usefixtures("amx")
@pytest.mark.parametrize("size", [1.0, 1e20, 1e-20])
def test_an_engine_has_the_digits_and_the_range_of_bf16(tmp_path, size):
    model, engine = network(size=size), tmp_path / "model.kiln"
    assert kiln("build", saved(model, tmp_path), "-o", engine, *CPU, "--precision", "bf16").stderr == ""
    described = kiln_json("inspect", engine)
    assert described["precision"] == "bf16"
    convolutions = [layer for layer in described["layers"] if layer["op"] == "Conv"]
    assert {(layer["precision"], layer["tactic"].split()[0]) for layer in convolutions} == {("bf16", "amx")}
    assert 1e-4 < relative_error(engine, model) < 2e-2
    kiln("verify", engine)


@pytest.mark.usefixtures("amx")
@pytest.mark.parametrize("size", [1.0, 1e4, 1e20])
def test_fp16_has_fewer_digits_and_never_overflows(tmp_path, size):
    model, engine = network(size=size), tmp_path / "model.kiln"
    assert kiln("build", saved(model, tmp_path), "-o", engine, *CPU, "--precision", "fp16").stderr == ""
    described = kiln_json("inspect", engine)
    assert described["precision"] == "fp16"
    assert described["layers"][-1]["precision"] == "fp16"
    assert 1e-5 < relative_error(engine, model) < 5e-3


def test_fp16_is_fp32_on_a_cpu_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CPU_ISA", "portable")
    model, engine = network(), tmp_path / "model.kiln"
    assert "no FP16" in kiln("build", saved(model, tmp_path), "-o", engine, *CPU, "--precision", "fp16").stderr
    assert kiln_json("inspect", engine)["precision"] == "fp32"
    assert relative_error(engine, model) < 1e-4


@pytest.mark.usefixtures("amx")
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_named_layers_stay_in_fp32(tmp_path, precision):
    model, engine = network(), tmp_path / "model.kiln"
    kiln("build", saved(model, tmp_path), "-o", engine, *CPU, "--precision", precision, "--layer-precision", "*=fp32")
    assert relative_error(engine, model) < 1e-4


@pytest.mark.usefixtures("amx")
def test_an_engine_for_amx_is_replanned_on_a_cpu_without_it(tmp_path, monkeypatch):
    model, engine = network(), tmp_path / "model.kiln"
    kiln("build", saved(model, tmp_path), "-o", engine, *CPU, "--precision", "bf16")
    monkeypatch.setenv("KILN_CPU_ISA", "portable")
    notes = kiln("bench", engine, "--duration", 0.01).stderr
    assert "made for the instruction set amx-emulated" in notes
    assert "this CPU has no BF16 instructions, and computes in FP32" in notes
    assert relative_error(engine, model) < 1e-4


@pytest.mark.parametrize(
    ("isa", "options", "is_mentioned"),
    [("amx-emulated", (), True), ("amx-emulated", ("--precision", "fp32"), False), ("portable", (), False)],
)
def test_fp32_is_the_default_and_a_build_for_amx_mentions_bf16(tmp_path, isa, options, is_mentioned):
    engine, env = tmp_path / "model.kiln", {"KILN_CPU_ISA": isa}
    notes = kiln("build", saved(network(side=64), tmp_path), "-o", engine, *CPU, *options, env=env).stderr
    assert ("--precision bf16" in notes) == is_mentioned
    assert kiln_json("inspect", engine, env=env)["precision"] == "fp32"

"""No output replaces an input, and no write to an engine's file reaches the loaded engine."""

import shutil

import numpy as np
import onnx
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE
from harness import kiln, save_model, tensor_info
from onnx.helper import make_node
from package_models import kilnrt


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    onnx.save(onnx.load(EXAMPLE), folder / "m.onnx", save_as_external_data=True, location="weights")
    for name in ("images", "out"):
        (folder / name).mkdir()
    shutil.copy(EXAMPLE_PICTURE, folder / "images" / "a.jpg")
    (folder / "images" / "a.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    (folder / "names").write_text("a\nb\nc\nd\ne\n")
    (folder / "link").symlink_to("m.onnx")
    (folder / "out" / "a.jpg").symlink_to("../images/a.jpg")
    np.save(folder / "out" / f"0_{onnx.load(EXAMPLE).graph.output[0].name}", np.zeros((1, 3, 320, 320), np.float32))
    kiln("build", folder / "m.onnx", "--effort", 0, "--calibrate", folder / "images", "--save-ranges", folder / "r")
    return folder


@pytest.fixture
def folder(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy", symlinks=True))
    return tmp_path / "copy"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "build m.onnx -o m.onnx",
        "build m.onnx -o link",
        "build link -o out/../weights",
        "build m.onnx --labels names -o names",
        "build m.onnx --ranges r --save-ranges r",
        "build m.onnx --calibrate images --save-ranges images/a.jpg",
        "build m.onnx --calibrate images -o new --save-ranges ./new",
        "build m.kiln --nms",
        "build m.kiln -o new --save-ranges m.kiln",
        "bench m.kiln --report m.kiln",
        "detect m.kiln images --save out",
        "eval m.kiln --images images --annotations images --save-detections images/a.txt",
        "eval m.kiln --images images --annotations images --save-detections out/a.jpg",
        "fix m.onnx -o weights",
        "fix m.onnx --ranges r -o r",
        "run m.kiln --input {array} --output-dir out",
        "trtexec --onnx=m.onnx --saveEngine=weights",
        "trtexec --onnx=m.onnx --int8 --calib=r --exportTimes=r",
        "trtexec --loadEngine=m.kiln --exportProfile=m.kiln",
    ],
)
def test_no_output_replaces_an_input(command, folder):
    before = contents(folder)
    said = kiln(*command.format(array=next(folder.glob("out/*.npy"))).split(), status=1).stderr
    assert "would replace" in said or "two outputs" in said
    assert contents(folder) == before


def test_the_library_keeps_its_model_too(folder):
    before, engine = contents(folder), kilnrt.build("m.onnx", effort=0)
    for name in ("m.onnx", "link", "weights"):
        with pytest.raises(kilnrt.Error, match="would replace"):
            engine.save(name)
    with pytest.raises(kilnrt.Error, match="would replace"):
        kilnrt.fix("m.onnx", "m.onnx")
    assert contents(folder) == before


def test_an_engine_is_retuned_in_place(folder):
    kiln("build", "m.kiln", "--effort", 0, "--labels", "names")
    assert "  a " in kiln("detect", "m.kiln", "images/a.jpg").stdout


def test_the_longest_names_are_saved(folder):
    name = "é" * 125
    kiln("build", "m.kiln", "--effort", 0, "-o", f"{name}.kiln")
    for ending in ("a.jpg", "a.bmp", "a.png"):
        shutil.copy(EXAMPLE_PICTURE, f"images/{name}{ending}")
    kiln("detect", f"{name}.kiln", "images", "--save", "new")
    assert {file.name for file in (folder / "new").iterdir()} == {
        "a.jpg",
        f"{name}a.jpg",
        f"{name}a.png",
        f"{name[:-1]}-2.png",
    }
    assert "shorter name" in kiln("build", "m.kiln", "-o", f"{name}.engine", status=1).stderr


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("replacement", ["other.kiln", "names"])
def test_a_copy_over_a_loaded_engine_changes_nothing(dynamic, replacement, folder):
    rng = np.random.default_rng(0)
    nodes = [make_node("Conv", ["x", "w"], ["c"]), make_node("CumSum", ["c", "axis"], ["y"])]
    infos = [tensor_info("x", ["n", 64, 4, 4])], [tensor_info("y", ["n", 64, 4, 4])]
    shapes = {"min_shape": (1, 64, 4, 4), "max_shape": (3, 64, 4, 4)} if dynamic else {"shape": (2, 64, 4, 4)}
    for name in ("other", "live"):
        weights = rng.standard_normal((64, 64, 1, 1), np.float32)
        model = save_model(folder / f"{name}.onnx", nodes, *infos, constants={"w": weights, "axis": 1})
        kilnrt.build(model, precision="fp32", effort=0, **shapes).save(f"{name}.kiln")
    engine = kilnrt.load("live.kiln")
    shutil.copyfile(replacement, "live.kiln")

    x = rng.standard_normal((2, 64, 4, 4), np.float32)
    np.testing.assert_allclose(engine.run(x)[0], np.einsum("oc,nchw->nohw", weights[..., 0, 0], x).cumsum(1), atol=1e-3)
    if not dynamic:
        with pytest.raises(kilnrt.Error, match="overwritten"):
            engine.save("again.kiln")

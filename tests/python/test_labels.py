"""Class names, in the forms that PyYAML, Python, other tools and people write them."""

import json
import random

import numpy as np
import pytest
import yaml
from detectors import SIDE, detect_lines, fixed_detector, noise, save_picture
from harness import kiln

pytestmark = pytest.mark.sanitize
NAMES = ["ant", "bee", "café au lait"]


def detector(folder, count, metadata=None):
    """Finds one object of each class, the first class first."""
    rows = [[0, 0, 9, 9, 0.9 - index / 1000, index] for index in range(count)]
    model = fixed_detector(folder / "m.onnx", [np.array([rows])], metadata)
    return model, save_picture(folder / "a.png", noise(SIDE, SIDE)), "--head", "yolov10"


def labels_seen(*arguments):
    return [found["label"] for found in detect_lines(*arguments)[0]["detections"]]


def awkward_names(seed):
    rng = random.Random(seed)
    pieces = [*"aé#:,'\"\\[]{}-?&*!|>%@` 7\t\xa0猫🚗", "no", "null", "007", "1e3", "long name " * 6]
    return ["C#", "driver's seat: left"] + ["".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(150)]


@pytest.mark.parametrize(
    "write",
    [
        lambda names: yaml.safe_dump({"nc": len(names), "names": names}),
        lambda names: yaml.safe_dump({"names": dict(enumerate(names))}, allow_unicode=True),
        lambda names: yaml.safe_dump({"names": names, "val": "x"}, default_flow_style=None, width=30),
        lambda names: yaml.safe_dump({"all": names, "names": names}, explicit_start=True),
        yaml.safe_dump,
        json.dumps,
        lambda names: json.dumps({"id2label": dict(enumerate(names))}, ensure_ascii=False, indent="\t"),
        repr,
    ],
)
def test_names_come_back_as_a_library_wrote_them(write, tmp_path):
    names = awkward_names(0)
    (tmp_path / "labels").write_text(write(names), encoding="utf-8")
    assert labels_seen(*detector(tmp_path, len(names)), "--labels", tmp_path / "labels") == names


@pytest.mark.parametrize("seed", range(3))
def test_ultralytics_metadata(seed, tmp_path):
    names = awkward_names(seed)
    assert labels_seen(*detector(tmp_path, len(names), {"names": str(dict(enumerate(names)))})) == names


@pytest.mark.parametrize(
    "text",
    [
        "names: ['ant',  # small\n        bee,\n  café au lait,\n]\ndownload: |\n  names: no\n",
        "# made by hand\n\nnames :\n- ant # first\n- bee\n- café au lait\n",
        "0: ant\n1: bee\n2: café au lait\n",
        "# insects\nant\nbee\ncafé au lait\n",
        "0 ant\n1 bee\n2 café au lait\n",
        '"ant",\n"bee",\n"café au lait",\n',
        "id,name\n0,ant\n1,bee\n2,café au lait\n",
        '```json\n// insects\n["ant", "bee", "café au lait"]\n```\n',
        "ant;bee;café au lait\n",
    ],
)
def test_names_as_people_type_them(text, tmp_path):
    (tmp_path / "labels").write_text(text, encoding="utf-8")
    assert labels_seen(*detector(tmp_path, 3), "--labels", tmp_path / "labels") == NAMES


@pytest.mark.parametrize("names", [["20 mph", "30 mph", "40 mph"], ["0 stars", "1 star", "2 stars"], ["#", ",", "-"]])
def test_names_that_only_look_like_syntax(names, tmp_path):
    (tmp_path / "labels").write_text("\n".join(names))
    assert labels_seen(*detector(tmp_path, 3), "--labels", tmp_path / "labels") == names


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ant\ncafé\n".encode("cp1252"), "line 2 is not in UTF-8"),
        ("ant\nbee\n".encode("utf-16-le"), "byte order mark"),
        (b";\n", "no class names"),
        (b"nc: 3\ntrain: images\n", "no `names`"),
        (b"nc: 2\nnames: [a, b, c]\n", "`nc` is 2"),
        (b"names: [a, b\nnc: 2\n", "line 2"),
        (b"names:\n  0: a\n  0: b\n", "named twice"),
        (b"names: coco.names\n", "expected a list"),
        (b'[{"id": 1, "name": "a"}]', "not a name"),
        (b"item {\n  id: 1\n}\n", "TensorFlow"),
        (b"classes = 3\nnames = coco.names\n", "settings"),
        (b"<!DOCTYPE html>\n<p>", "web page"),
        (b"1 ant\n2 bee\n3 cat\n", "numbered from 1"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
    ],
)
def test_other_text_is_refused_by_name(content, cause, tmp_path):
    (tmp_path / "labels").write_bytes(content)
    said = kiln("detect", *detector(tmp_path, 3), "--labels", tmp_path / "labels", status=1).stderr
    assert cause in said and str(tmp_path / "labels") in said


def test_a_number_that_is_another_classes_label_is_not_guessed_at(tmp_path):
    arguments = detector(tmp_path, 3, {"names": "['1', '2', '30']"})
    assert "label of class 0" in kiln("detect", *arguments, "--classes", 1, status=2).stderr
    assert labels_seen(*arguments, "--classes", "0-0,30") == ["1", "30"]

"""eval against pycocotools, with the example detector on pictures that it has not seen."""

import json
import random
import runpy
import shutil

import numpy as np
import pytest
import yaml
from detectors import EXAMPLE, EXAMPLE_PICTURE, detect_lines
from harness import ROOT, kiln, kiln_json
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

DRAWING = runpy.run_path(str(ROOT / "examples" / "shapes" / "draw.py"))
WIDTH, HEIGHT = 320, 240


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """A folder of pictures with YOLO labels beside them, and the same truth in COCO's form."""
    folder, rng = tmp_path_factory.mktemp("scenes"), random.Random(1234)
    categories = [{"id": 10 + 2 * index, "name": name} for index, name in enumerate(DRAWING["NAMES"])]
    truth = {"info": {}, "categories": categories, "images": [], "annotations": []}
    for index in range(24):
        picture, shapes = DRAWING["draw_scene"](rng, (WIDTH, HEIGHT), (12, 32), 14)
        picture.save(folder / f"{index:02}.png")
        truth["images"].append({"id": 100 + index, "file_name": f"{index:02}.png"})
        lines = []
        for shape in shapes:
            x, y, right, bottom = shape.box
            w, h = right - x, bottom - y
            lines.append(f"{shape.label} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}\r\n")
            item = {"id": len(truth["annotations"]) + 1, "image_id": 100 + index, "category_id": 10 + 2 * shape.label}
            truth["annotations"].append(item | {"bbox": [x, y, w, h], "area": w * h, "iscrowd": 0})
        (folder / f"{index:02}.txt").write_text("".join(lines), encoding="utf-8-sig")
    return folder, json.dumps(truth)


def evaluate(folder, truth, tmp_path, *options, status=0):
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    arguments = ["--images", folder, "--annotations", tmp_path / "truth.json", *options]
    return kiln_json("eval", EXAMPLE, *arguments, status=status)


def test_the_example_is_accurate_and_both_label_forms_agree(scenes, tmp_path):
    folder, truth = scenes
    by_coco = evaluate(folder, json.loads(truth), tmp_path)
    by_yolo = kiln_json("eval", EXAMPLE, "--images", folder, "--annotations", folder)
    assert by_coco["map50"] > 95 and by_coco["map"] > 75
    assert by_yolo["map"] == pytest.approx(by_coco["map"], abs=0.001)
    assert [row["label"] for row in by_yolo["classes"]] == list(DRAWING["NAMES"])


def test_the_sample_picture_holds_what_was_drawn():
    _, shapes = DRAWING["sample_scene"]()
    found = detect_lines(EXAMPLE, EXAMPLE_PICTURE)[0]["detections"]
    assert len(found) == len(shapes)
    for shape in shapes:
        nearest = min(found, key=lambda one: np.abs(np.subtract(one["box"], shape.box)).max())
        assert nearest["label"] == DRAWING["NAMES"][shape.label]
        np.testing.assert_allclose(nearest["box"], shape.box, atol=8)


@pytest.mark.parametrize("options", [[], ["--conf", 0, "--iou", 0.9, "--max-detections", 800]])
def test_map_equals_pycocotools(options, scenes, tmp_path):
    folder, truth, rng = scenes[0], json.loads(scenes[1]), random.Random(0)
    for item in truth["annotations"]:  # careless labels, so that every rule of the matching comes into play
        item["bbox"] = [value + rng.uniform(-3, 3) for value in item["bbox"]]
        if rng.random() < 0.15:
            item["category_id"] = rng.choice([10, 12, 14])
        if rng.random() < 0.1:
            item |= {"iscrowd": 1, "bbox": [*item["bbox"][:2], 150, 150]}
    rng.shuffle(truth["images"])
    truth["annotations"] += [item | {"id": 1000 + item["id"]} for item in truth["annotations"][::9]]
    truth["annotations"] = [item for item in truth["annotations"] if item["category_id"] != 18 and item["id"] % 11]
    said = evaluate(folder, truth, tmp_path, "--save-detections", tmp_path / "found.json", *options)

    coco = COCO(str(tmp_path / "truth.json"))
    oracle = COCOeval(coco, coco.loadRes(str(tmp_path / "found.json")), "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    np.testing.assert_allclose([said["map"], said["map50"], said["map75"]], 100 * oracle.stats[:3], atol=1e-3)
    by_class = 100 * oracle.eval["precision"][:, :, :4, 0, -1].mean((0, 1))
    np.testing.assert_allclose([row["map"] for row in said["classes"]], by_class, atol=1e-3)


def test_categories_match_by_name_or_else_by_order(scenes, tmp_path):
    folder, truth = scenes[0], json.loads(scenes[1])
    expected = evaluate(folder, truth, tmp_path)["map"]
    parent = [{"id": 0, "name": "shapes"}]
    assert evaluate(folder, truth | {"categories": parent + truth["categories"]}, tmp_path)["map"] == expected
    for category in truth["categories"]:
        category["name"] = f"kind {category['id']}"
    assert evaluate(folder, truth, tmp_path)["map"] == expected
    (tmp_path / "truth.json").write_text(json.dumps(truth | {"categories": parent + truth["categories"]}))
    said = kiln("eval", EXAMPLE, "--images", folder, "--annotations", tmp_path / "truth.json", status=1).stderr
    assert "5 classes" in said and "6 categories" in said


@pytest.fixture(scope="module")
def baseline(scenes):
    """The result for the clean files, which every other way of writing them must give too."""
    return kiln_json("eval", EXAMPLE, "--images", scenes[0], "--annotations", scenes[0])


def assert_same_score(said, baseline, tolerance=0.01):
    assert said["objects"] == baseline["objects"] and said["map"] == pytest.approx(baseline["map"], abs=tolerance)


def test_renamed_categories_in_another_order(scenes, baseline, tmp_path):
    folder, truth = scenes[0], json.loads(scenes[1])
    for item in truth["categories"]:
        item["id"] = 10 + (item["id"] - 8) % 10
    for item in truth["annotations"]:
        item["category_id"] = 10 + (item["category_id"] - 8) % 10

    def refusal():
        (tmp_path / "t.json").write_text(json.dumps(truth))
        done = kiln("eval", EXAMPLE, "--images", folder, "--annotations", tmp_path / "t.json", status=1)
        assert not done.stdout
        return done.stderr

    truth["categories"][0]["name"] = "disc"
    assert_same_score(evaluate(folder, truth, tmp_path), baseline)
    truth["categories"][1]["name"] = "box"
    assert '"disc", "box"' in refusal()
    assert evaluate(folder, truth, tmp_path, "--classes", "star")["map"] == pytest.approx(baseline["classes"][3]["map"])
    for item in truth["categories"]:
        item["name"] += " shape"
    assert "another order" in refusal()


def test_chosen_classes_are_scored_alone(scenes, baseline):
    said = kiln_json("eval", EXAMPLE, "--images", scenes[0], "--annotations", scenes[0], "--classes", "1,star")
    assert said["classes"] == baseline["classes"][1:4:2]
    assert said["map"] == pytest.approx(np.mean([row["map"] for row in said["classes"]]), abs=1e-3)


def test_coco_files_as_tools_write_them(scenes, baseline, tmp_path):
    folder, truth = scenes[0], json.loads(scenes[1])
    for item in truth["images"]:
        item |= {"id": f"frame {item['id']}", "file_name": f"C:\\data\\{item['file_name']}"}
        item |= {"width": 2 * WIDTH, "height": str(2 * HEIGHT)}
    for item in truth["annotations"]:
        item |= {"image_id": f"frame {item['image_id']}", "category_id": str(item["category_id"]), "iscrowd": "0"}
        item["bbox"] = [str(2 * value) for value in item["bbox"]]
    assert_same_score(evaluate(folder, truth, tmp_path, "--save-detections", tmp_path / "found.json"), baseline)
    best = max(json.loads((tmp_path / "found.json").read_text()), key=lambda row: row["score"])
    boxes = np.array([item["bbox"] for item in truth["annotations"] if item["image_id"] == best["image_id"]], float)
    assert np.abs(boxes - best["bbox"]).max(1).min() < 8

    truth["images"][0] |= {"width": HEIGHT, "height": WIDTH}
    (error,) = evaluate(folder, truth, tmp_path, status=1)["errors"]
    assert "is 320x240, but its annotations are for 240x320" in error["error"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda item: {"category_id": item["category_id"] - 2}, "category_id 8"),
        (lambda item: {"image_id": item["image_id"] - 1}, "image_id 99"),
        (lambda item: {"bbox": [value / WIDTH for value in item["bbox"]]}, "fractions"),
        (lambda item: {"bbox": [1, 2, None, 4]}, "four numbers"),
    ],
)
def test_objects_that_do_not_fit_their_lists(change, cause, scenes, tmp_path):
    truth = json.loads(scenes[1])
    truth["annotations"] = [item | change(item) for item in truth["annotations"]]
    (tmp_path / "t.json").write_text(json.dumps(truth))
    assert cause in kiln("eval", EXAMPLE, "--images", scenes[0], "--annotations", tmp_path / "t.json", status=1).stderr


def copy_scenes(scenes, images, labels, columns=lambda *box: box, number=int):
    """`images` and `labels` give the folders for a picture's index."""
    for index, picture in enumerate(sorted(scenes[0].glob("*.png"))):
        rows = [line.split() for line in picture.with_suffix(".txt").read_text("utf-8-sig").splitlines()]
        lines = [" ".join(map(str, [number(row[0]), *columns(*map(float, row[1:]))])) + "\n" for row in rows]
        for folder in (images(index), labels(index)):
            folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, images(index))
        (labels(index) / f"{picture.stem}.txt").write_text("".join(lines))


def diamond(x, y, w, h):
    return [x - w / 2, y, x, y - h / 2, x + w / 2, y, x, y + h / 2]


@pytest.mark.parametrize(
    "columns",
    [
        lambda *box: [*box, 0.87],
        diamond,
        lambda *box: [*diamond(*box), 0.87],
        lambda *box: diamond(*box) + [*box[:2]] * 2,
        lambda *box: diamond(*box) + [*box[:2]] * int(box[0] * 5) if box[1] < 0.7 else box,
        lambda *box: [*box, *box[:2], 2, 0, 0, 0],
        lambda *box: [*box, *box[:2], 0.9, *box[:2], 0.4, 0.87],
        lambda *box: [*box, *diamond(*box)],
    ],
)
def test_polygons_key_points_and_confidences(columns, scenes, baseline, tmp_path):
    copy_scenes(scenes, lambda _: tmp_path, lambda _: tmp_path, columns)
    assert_same_score(kiln_json("eval", EXAMPLE, "--images", tmp_path, "--annotations", tmp_path), baseline)


@pytest.mark.parametrize(("images", "labels"), [("{}", "{}"), ("{}", "."), (".", "val/{}")])
def test_subfolders(images, labels, scenes, baseline, tmp_path):
    first, second = tmp_path / "images", tmp_path / "labels"
    copy_scenes(scenes, lambda index: first / images.format(index % 3), lambda index: second / labels.format(index % 3))
    assert_same_score(kiln_json("eval", EXAMPLE, "--images", first, "--annotations", second), baseline)


@pytest.mark.parametrize(
    "entries",
    [
        {"val": "../valid/images"},
        {"path": "/the/trainers/disk", "val": ["valid\\images"]},
        {"path": "valid", "val": "list.txt"},
    ],
)
def test_a_data_sets_yaml_file(entries, scenes, baseline, tmp_path):
    valid = tmp_path / "valid"
    copy_scenes(scenes, lambda _: valid / "images", lambda _: valid / "labels", number=lambda text: 4 - int(text))
    (valid / "list.txt").write_text("".join(f"./images/{index:02}.png\r\n" for index in range(24)))
    (tmp_path / "data.yaml").write_text(yaml.safe_dump(entries | {"names": list(DRAWING["NAMES"])[::-1]}))
    assert_same_score(kiln_json("eval", EXAMPLE, "--annotations", tmp_path / "data.yaml"), baseline)


def test_the_yaml_file_settles_what_the_numbers_cannot(tmp_path):
    shutil.copy(EXAMPLE_PICTURE, tmp_path / "a.jpg")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.6 0.6 0.3 0.4 0.7 0.3 0.4 0.7\n")
    assert "kpt_shape" in kiln("eval", EXAMPLE, "--images", tmp_path, "--annotations", tmp_path, status=1).stderr
    (tmp_path / "d.yaml").write_text("val: .\nkpt_shape: [3, 2]\nnames: [circle]\n")
    assert kiln_json("eval", EXAMPLE, "--annotations", tmp_path / "d.yaml")["objects"] == 1


def test_a_threshold_in_the_engine_is_named(scenes, tmp_path):
    kiln("build", EXAMPLE, "--nms", "--conf", 0.5, "--effort", 0, "-o", tmp_path / "e")
    done = kiln("eval", tmp_path / "e", "--images", scenes[0], "--annotations", scenes[0], "--json")
    assert "threshold of its own" in done.stderr and json.loads(done.stdout)["lowest_score"] >= 0.5


def test_a_bad_picture_counts_as_missed(scenes, tmp_path):
    folder, truth = shutil.copytree(scenes[0], tmp_path / "copy"), json.loads(scenes[1])
    (folder / "03.png").unlink()
    said = evaluate(folder, truth, tmp_path, status=1)
    assert [error["source"] for error in said["errors"]] == [str(folder / "03.png")]
    assert said["objects"] == len(truth["annotations"]) and 80 < said["map50"] < 99


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "{", "not JSON"),
        ("a.json", "[1e999]", "not JSON"),
        ("a.yaml", "names: [a]\nval: [", "line 3"),
        ("a.json", "[]", "not a COCO instances file"),
        ("a.json", '{"categories": [], "images": [{"id": 1}]}', 'images[0]: "file_name" is missing'),
        ("a.json", '{"categories": [{"id": [1]}]}', "categories[0]"),
        ("00.txt", "0 0.5 0.5 0.1 0.1\n0 120 80 30 30", "line 2: 120 is not a fraction"),
        ("00.txt", "cat 0.5 0.5 0.1 0.1", "not a number"),
        ("00.txt", "7 0.5 0.5 0.1 0.1", "class 7"),
        ("other.txt", "", "no objects"),
    ],
)
def test_bad_annotations(name, content, cause, scenes, tmp_path):
    (tmp_path / name).write_text(content)
    annotations = tmp_path if name.endswith(".txt") else tmp_path / name
    said = kiln("eval", EXAMPLE, "--images", scenes[0], "--annotations", annotations, status=1).stderr
    assert cause in said and "exception" not in said

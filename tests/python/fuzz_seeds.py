"""Writes the inputs that fuzzing starts from: `fuzz_seeds.py FOLDER` fills a subfolder for each target."""

import io
import json
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import kiln
from onnx import numpy_helper
from random_graphs import STEPS, RandomGraph
from test_doctor_control_flow import BRANCHES, SEQUENCES, with_sequence
from test_doctor_forms import REPAIRED
from test_doctor_logs import DUMP, MESSAGES, NOT_FOUND, TRTEXEC
from test_doctor_operators import LACKING
from test_operator_forms import FORMS, parsed

LARGEST = 6000


def node_test_models():
    """Two for each operator. Integer inputs become constants, as they are in real models."""
    import conformance

    taken = {}
    for test in conformance.node_tests():
        graph = test.model.graph
        if len(graph.node) > 1 or len(taken.setdefault(graph.node[0].op_type, [])) >= 2:
            continue
        taken[graph.node[0].op_type].append(test)
        for info, value in zip(graph.input, test.data_sets[0][0], strict=True):
            if isinstance(value, np.ndarray | np.generic) and value.dtype == np.int64:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
        yield test.model


def onnx_files():
    models = [parsed(text, opset) for opset, text in FORMS.values()]
    for seed in range(10 * len(STEPS)):
        graph = RandomGraph(seed)
        graph.grow([STEPS[seed % len(STEPS)]], 2)
        models.append(graph.finish()[0])
    for op in ("EfficientNMS_TRT", "BatchedNMS_TRT"):
        models.append(
            parsed(f"""g (float[1,5,1,4] b, float[1,5,2] s) => (int32 n, float k) {{ n, k, v, c = {op}<topK=4,
            keepTopK=3, scoreThreshold=0.1, iouThreshold=0.5, box_coding=1, score_activation=1>(b, s) }}""")
        )
    files = (model.SerializeToString() for model in (*models, *node_test_models()))
    return [content for content in files if len(content) <= LARGEST]


def engine_files():
    """An engine, and each of its sections."""
    with tempfile.TemporaryDirectory() as scratch:
        model, engine, ranges = (Path(scratch) / name for name in ("model.onnx", "model.kiln", "ranges.txt"))
        text = "g (float[n,1,4,4] x) => (float y) <float[1,1,1,1] w={2}> { y = Conv(x, w) }"
        model.write_bytes(parsed(text).SerializeToString())
        ranges.write_text("x:1\ny:2\n")
        kiln("build", model, "-o", engine, "--device", "cpu", "--shape", "x=1x1x4x4", "--ranges", ranges)
        content = engine.read_bytes()
    entries = (
        struct.unpack_from("<4sQQ", content, 16 + 36 * i) for i in range(struct.unpack_from("<I", content, 12)[0])
    )
    return [content, *(content[start : start + size] for _, start, size in entries)]


def npy_files():
    for array in (np.ones((2, 3), np.float32), np.ones((2, 3), ">f8", "F"), np.int64(7), np.zeros((0, 2), bool)):
        content = io.BytesIO()
        np.save(content, array)
        yield content.getvalue()


def doctor_files():
    models = [row[-1] for row in REPAIRED.values()] + [model for model, _ in BRANCHES.values()]
    return [model.SerializeToString() for model in [*models, *map(with_sequence, SEQUENCES.values())]]


def encoded(*texts):
    return [text.encode(encoding) for text in texts for encoding in ("utf-8", "utf-16")]


def seeds():
    ranges = [{"tensorrt": {"blob_range": {"a": 1.5}}}, {"act_quant_info": {"a": 2}}, {"a": [-1.0, 2e3]}]
    models = onnx_files()
    return {
        "onnx": models,
        "doctor": models + [case.values[1].SerializeToString() for case in LACKING] + doctor_files(),
        "log": encoded(*(TRTEXEC.format(message) for _, message in MESSAGES), DUMP.format("Mod") + NOT_FOUND),
        "engine": engine_files(),
        "npy": npy_files(),
        "ranges": encoded(
            "TRT-8600-EntropyCalibration2\r\na::b: 3c010a14\r\n(Unnamed Layer* 7) [Shuffle]_output: 0\r\n",
            "a:1.5\nb: 2e-3\n",
            "a 1.5\n",
            *map(json.dumps, ranges),
        ),
        "labels": encoded("cat\ndog\n", "{0: 'a', 1: \"\\u00e9\"}", "names:\n  - a # b\n  1: c\n", "names: [a, 'b']"),
        "address": [b"rtsp://admin:a/b@[::1]:554/live?pwd=c@d&e=f", b"http://token@cam/user=a_password=b"],
        "series": [b"\xff\xd8\xff\xe2\0\6MPG\0\xff\xc0\0\x08\x08\0\1\0\1\1\xff\0\xff\xd9" * 2],
        "head": [
            b"output0 1 18 84\ntask=pose\nnames={0: 'a', 1: 'b'}\nkpt_shape=[4, 3]\nstride=32",
            b"output0 1 30 14\noutput1 1 8 16 16\ntask=segment\nend2end=True\nkiln.detector.class-count=2",
            b"dets 1 9 4\nlabels 1 9 3\nmasks 1 9 16 16\nrfdetr_inference={means: [0.5], stds: [1], class_names: [a]}",
            b'logits 1 9 3\npred_boxes 1 9 4\nnames=[a, b]\n{"image_mean": [0.5], "size": {"shortest_edge": 80}}',
            b"boxes 3 4\nlabels 3 \nscores 3\nkiln.head.head=torchvision",
            b"num_dets 1 1 \nboxes 1 9 4\nscores 1 9\nclasses 1 9 \ndet_angles 1 9 1",
        ],
        "options": [b"min_shapes=x:0:1x3,y=2\nmax_shapes=x:0:4x3\nthreads=2\nfp32_layers=a*, b", b"opt_shapes=1x3"],
        "annotations": encoded(
            "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.3 0.1 0.2 0.4 0.9\n",
            "1 0.5 0.5 0.2 0.2 0.5 0.5 2 0 0 0\n",
            '{"categories": [{"id": 1, "name": "a"}], "images": [{"id": "x", "file_name": "b/a.jpg", "width": 9}], '
            '"annotations": [{"image_id": "x", "category_id": "1", "bbox": [1, 2, 3, 4.5], "iscrowd": 0, '
            '"segmentation": [[1, 1, 5, 1, 3, 4]], "keypoints": [1, 2, 2]}, {"image_id": "x", "category_id": 1, '
            '"bbox": [0, 0, 2, 2], "segmentation": {"size": [2, 3], "counts": "123"}}]}',
        ),
    }


if __name__ == "__main__":
    for target, files in seeds().items():
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(files):
            (folder / f"seed{index}").write_bytes(content)

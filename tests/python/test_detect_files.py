"""Pictures, folders and videos as people really have them."""

import io
import os
import struct
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from detectors import EXAMPLE, EXAMPLE_PICTURE, detect_lines, detect_rows, fixed_detector, noise, save_picture
from harness import kiln
from PIL import Image, ImageOps

PHOTO = Image.fromarray(noise(5, 7)).resize((45, 31), Image.Resampling.BICUBIC)


def encoded(picture, kind, **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def rotated(kind, orientation, endian="<"):
    exif = Image.Exif()
    exif.endian, exif[0x112] = endian, orientation
    return encoded(PHOTO, kind, exif=exif)


def tiff(*pages, **options):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer, bigtiff=options.pop("bigtiff", False), byteorder=">") as writer:
        for page in pages:
            writer.write(np.asarray(page), **options)
    return buffer.getvalue()


def run_length_bmp(picture):
    """Of a picture with a palette, with every pixel a run of its own."""
    plain = encoded(picture, "BMP")
    (start,) = struct.unpack_from("<I", plain, 10)
    rows = [bytes(value for pixel in row for value in (1, pixel)) + b"\0\0" for row in np.array(picture)[::-1]]
    runs = b"".join(rows) + b"\0\1"
    return (
        b"BM"
        + struct.pack("<I", start + len(runs))
        + plain[6:30]
        + struct.pack("<II", 1, len(runs))
        + plain[38:start]
        + runs
    )


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "mes photos d'été").mkdir()
    return path


@pytest.mark.sanitize
def test_formats_decode_as_pillow_does(blind, folder, tmp_path):
    translucent = PHOTO.copy()
    translucent.putalpha(PHOTO.convert("L"))
    files = {
        "progressive": encoded(PHOTO, "JPEG", progressive=True),
        "no end marker": encoded(PHOTO, "JPEG")[:-2] + b"\0" * 8,
        "lossless webp": encoded(translucent, "WEBP", lossless=True),
        "alpha": encoded(translucent, "PNG"),
        "grey alpha": encoded(translucent.convert("LA"), "PNG"),
        "turned png": rotated("PNG", 6),
        "turned webp": rotated("WEBP", 8),
        "big-endian exif": rotated("JPEG", 6, ">"),
    }
    files |= {f"orientation {number}": rotated("JPEG", number) for number in range(1, 9)}
    modes = {"JPEG": ["RGB", "L", "CMYK"], "PNG": ["RGB", "L", "P", "1"], "BMP": ["RGB", "P", "1"], "WEBP": ["RGB"]}
    modes |= {"TIFF": ["RGB", "L", "P", "1", "CMYK"], "PPM": ["RGB", "L", "1"]}
    files |= {
        f"TIFF {way}": encoded(PHOTO, "TIFF", compression=way) for way in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")
    }
    files |= {f"TIFF {mode}": encoded(translucent.convert(mode), "TIFF") for mode in ("RGBA", "LA")}
    files |= {f"{kind} {mode}": encoded(PHOTO.convert(mode), kind) for kind in modes for mode in modes[kind]}
    expected = {
        name: ImageOps.exif_transpose(Image.open(io.BytesIO(content + b"\xff\xd9"))).convert("RGB")
        for name, content in files.items()
    }
    files["16 bits"] = cv2.imencode(".png", np.array(PHOTO, np.uint16)[..., ::-1] * 257)[1].tobytes()
    pixels, grey = np.array(PHOTO), np.array(PHOTO.convert("L"), np.uint32)
    in_color = {
        "tiles": tiff(pixels, tile=(16, 16), bigtiff=True),
        "planes": tiff(pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        "three bands": tiff(pixels.astype(np.uint16) * 257, photometric="minisblack", planarconfig="contig"),
        "with infrared": tiff(np.dstack([pixels, pixels[..., :2]]), photometric="rgb", extrasamples=[0, 0]),
        "with overview": tiff(pixels, pixels[::2, ::2]),
        "turned TIFF": tiff(np.rot90(pixels), extratags=[(274, "H", 1, 6)]),
        "upside-down TIFF": tiff(pixels[::-1], rowsperstrip=4, extratags=[(274, "H", 1, 4)]),
    }
    in_grey = {
        "16-bit TIFF": tiff((grey * 257).astype(np.uint16)),
        "12-bit PGM": b"P5\n# camera\n45 31\n4095\n" + (grey * 4095 // 255).astype(">u2").tobytes(),
        "text PGM": ("P2 45 31 255\n" + " ".join(map(str, grey.flat)) + "\n").encode(),
    }
    files |= in_color | in_grey | {"run-length": run_length_bmp(PHOTO.convert("P"))}
    expected |= dict.fromkeys([*in_color, "16 bits"], PHOTO) | dict.fromkeys(in_grey, np.dstack([grey] * 3))
    expected["run-length"] = PHOTO.convert("P").convert("RGB")
    for name, content in files.items():
        (folder / f"{name}.PNG").write_bytes(content)

    kiln("detect", blind, folder, "--save", tmp_path / "out")
    for name, picture in expected.items():
        got = np.array(Image.open(tmp_path / "out" / f"{name}.png"), int)
        np.testing.assert_allclose(got, np.array(picture), atol=1, err_msg=name)


@pytest.mark.sanitize
def test_bad_pictures_are_reported_and_the_rest_go_on(blind, folder):
    bmp = encoded(PHOTO, "BMP")
    faults = {
        "empty.jpg": (b"", "empty"),
        "page.jpg": (b"\n<!DOCTYPE html>", "web page"),
        "pointer.png": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        "stack.tif": (tiff(PHOTO, PHOTO), "several pages"),
        "dark.tif": (tiff(np.full((4, 5), 4095, np.uint16)), "at most 12"),
        "dark.png": (encoded(Image.new("I;16", (5, 4), 1023), "PNG"), "at most 12"),
        "heights.tif": (tiff(np.zeros((4, 5), np.float32)), "floats"),
        "bands.tif": (tiff(noise(4, 5)[..., [0, 1, 2, 2]], photometric="minisblack", planarconfig="contig"), "4 bands"),
        "cut.runs.bmp": (run_length_bmp(PHOTO.convert("P"))[:-1000], "cut short"),
        "cut.deep.pgm": (b"P5 45 31 4095\n" + bytes(2000), "cut short"),
        "huge.pgm": (b"P5 60000 60000 255\n", "limits"),
        "huge.bmp": (bmp[:18] + struct.pack("<ii", 20000, 20000) + bmp[26:], "limits"),
        "cut.progressive.jpg": (encoded(PHOTO, "JPEG", progressive=True)[:-150], "cut short"),
    }
    faults |= {
        f"cut.{kind}": (encoded(PHOTO, kind)[:-100], "cut short")
        for kind in ("jpeg", "png", "bmp", "webp", "tiff", "ppm")
    }
    for name, (content, _) in faults.items():
        (folder / name).write_bytes(content)
    for name in ("a.JPG", "no extension", ".hidden.jpg"):
        (folder / name).write_bytes(encoded(PHOTO, "JPEG"))
    (folder / "notes.txt").write_text("BMW and more")
    (folder / "inner.jpg").mkdir()

    lines = {os.path.basename(line["source"]): line for line in detect_lines(blind, folder, status=1)}
    assert list(lines) == sorted([*faults, "a.JPG", "no extension"])
    assert lines["a.JPG"]["detections"] == lines["no extension"]["detections"] == []
    for name, (_, cause) in faults.items():
        assert cause in lines[name]["error"].removeprefix(lines[name]["source"])


@pytest.mark.sanitize
def test_damaged_pictures_never_crash(blind, folder):
    rng = np.random.default_rng(0)
    for kind, sound in {
        "bmp": encoded(PHOTO, "BMP"),
        **{k: rotated(k, 6) for k in ("jpeg", "png", "webp", "tiff")},
    }.items():
        for index in range(60):
            content = bytearray(sound)
            content[rng.integers(min(len(content), 60 if index % 2 else 900))] ^= 1 << rng.integers(4)
            (folder / f"{index}.{kind}").write_bytes(content)
    assert len(detect_lines(blind, folder, status=1)) == 300


def test_a_list_on_standard_input(blind, folder):
    first, second = (str(save_picture(folder / name, noise(9, 9))) for name in ("b 1.png", "a.png"))
    lines = detect_lines(blind, "-", stdin=f"\ufeff{first}\r\n\r\n{second}\r\nmissing.jpg", status=1)
    assert [line["source"] for line in lines] == [first, second, "missing.jpg"]
    assert "No such file" in lines[2]["error"]
    odd = str(save_picture(folder / "two\nlines.png", noise(9, 9)))
    assert [line["source"] for line in detect_lines(blind, "-", stdin=f"{odd}\0{first}\0")] == [odd, first]
    assert [line["source"] for line in detect_lines(blind, "-", stdin=f'"{first}" \n')] == [first]


def test_saving_loses_nothing(blind, folder, tmp_path):
    for seed, name in enumerate(("a.bmp", "a.png")):
        save_picture(folder / name, noise(9, 9, seed))
    assert "originals" in kiln("detect", blind, folder, "--save", folder, status=1).stderr
    kiln("detect", blind, folder, "--save", tmp_path / "out")
    for seed, name in enumerate(("a.png", "a-2.png")):
        assert np.array_equal(Image.open(tmp_path / "out" / name), noise(9, 9, seed))


@pytest.mark.sanitize
def test_boxes_and_labels_are_drawn(tmp_path):
    model = fixed_detector(tmp_path / "m.onnx", [[[[10, 30, 50, 60, 0.9, 0], [62, 0, 70, 2, 0.5, 1]]]])
    black = save_picture(tmp_path / "black.png", np.zeros((256, 256, 3), np.uint8))
    kiln("detect", model, black, "--head", "yolov10", "--save", tmp_path / "out")
    drawn = np.array(Image.open(tmp_path / "out" / "black.png"))
    painted = drawn.any(2)
    assert painted[120:240, [40, 199]].all() and painted[[120, 239], 40:200].all()
    assert not painted[125:235, 45:195].any() and not painted[241:].any()
    assert len(np.unique(drawn[110:120, 40:70].reshape(-1, 3), axis=0)) > 1, "the caption has no letters"


@pytest.fixture
def video(tmp_path):
    """Five frames of an odd size, with sound, under a name that FFmpeg would take for an address."""
    path = tmp_path / "clip:1.mkv"
    options = "-f lavfi -i sine=d=0.5 -t 0.5 -vf format=rgb24,crop=639:479:0:0 -c:v png -c:a flac"
    command = ["ffmpeg", "-v", "error", "-r", "10", "-loop", "1", "-i", EXAMPLE_PICTURE, *options.split()]
    subprocess.run([*command, f"file:{path}"], check=True, stdin=subprocess.DEVNULL)
    return path


@pytest.mark.sanitize
def test_video(video, tmp_path):
    lines = detect_lines(EXAMPLE, video, "--save", tmp_path / "out")
    assert [line["frame"] for line in lines] == list(range(5))
    expected = sorted(detect_rows(EXAMPLE, EXAMPLE_PICTURE)[:, 5])
    assert all(sorted(found["class"] for found in line["detections"]) == expected for line in lines)

    (saved,) = (tmp_path / "out").iterdir()
    probe = ["ffprobe", "-v", "error", "-show_entries", "stream=codec_type,width,avg_frame_rate,nb_frames"]
    streams = subprocess.check_output([*probe, "-of", "csv=p=0", f"file:{saved}"], text=True).split()
    assert saved.name == "clip:1.mp4" and streams[0] == "video,640,10/1,5" and streams[1].startswith("audio")


def test_every_frame_of_a_variable_rate_is_seen_once(blind, tmp_path):
    options = "-f lavfi -i testsrc=s=32x32:r=30 -frames:v 12 -vf setpts=N*N/30/TB -vsync vfr"
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *options.split(), tmp_path / "v.mkv"], check=True)
    assert len(detect_lines(blind, tmp_path / "v.mkv")) == 12


def test_a_video_that_is_cut_short_fails_and_keeps_what_it_had(blind, video, tmp_path):
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    *frames, last = detect_lines(blind, video, "--save", tmp_path / "out", status=1)
    assert 0 < len(frames) < 5 and "damaged" in last["error"] and (tmp_path / "out" / "clip:1.mp4").exists()


def test_video_faults(blind, video, tmp_path):
    assert "apt install ffmpeg" in kiln("detect", blind, video, status=1, env={"KILN_FFMPEG_DIR": str(tmp_path)}).stderr
    video.write_bytes(b"not a video")
    (line,) = detect_lines(blind, video, "--save", tmp_path / "out", status=1)
    assert "not a video" in line["error"] and not list((tmp_path / "out").iterdir())

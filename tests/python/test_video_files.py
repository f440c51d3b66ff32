"""Stored video through `kiln detect`, against what FFmpeg's programs say of it."""

import io
import json
import os
import pty
import signal
import threading

import numpy as np
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE, detect_lines, detect_objects, noise, save_picture
from harness import KILN, ROOT, kiln
from PIL import Image
from videos import H264, clip, detecting, ffmpeg, next_line, probe, times_of

pytestmark = pytest.mark.usefixtures("in_folder")


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames_by_source(lines):
    frames = {}
    for line in lines:
        frames.setdefault(os.path.basename(line["source"]), []).append(line.get("frame", line.get("error")))
    return frames


def pixels_of(path):
    options = "-vsync passthrough -sws_flags accurate_rnd+full_chroma_int -f rawvideo -pix_fmt rgb24 -"
    return np.frombuffer(ffmpeg("-i", path, *options.split()), np.uint8).astype(int)


def jpeg(seed, size=(48, 64), kind="JPEG", **options):
    Image.fromarray(noise(*size, seed)).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.sanitize
def test_videos_and_pictures_are_told_by_content(blind, tmp_path):
    (folder := tmp_path / "in").mkdir()
    forms = {"a": f"{H264} -f mp4", "b.264": f"{H264} -f h264", "c.cam": "-f mjpeg", "d.dat": "-f mpjpeg"}
    forms |= {"e.y4m": "", "f.mp4": "-c:v png -f image2pipe"}
    for name, options in forms.items():
        clip(folder / name, options, frames=3)
    (folder / "with_preview").write_bytes(jpeg(0) + jpeg(1, (24, 32)))
    (folder / "stereo").write_bytes(jpeg(0, kind="MPO", save_all=True, append_images=[Image.new("RGB", (64, 48))]))
    (folder / "noise.bin").write_bytes(noise(99, 99).tobytes())
    (folder / "program").write_bytes(b"\0\0\1\x20\0\0\1\x01\0\0\1\xb6\x55\x55" * 99)
    (folder / "a.txt").write_text("0 0.5 0.5 0.1 0.1\n" * 999)
    named = [clip("g.jpg", "-f mjpeg", frames=3), clip("h.png", f"{H264} -f mp4", frames=3)]
    expected = {name: [0, 1, 2] for name in [*forms, *named]} | {"with_preview": [None], "stereo": [None]}
    assert frames_by_source(detect_lines(blind, folder, *named)) == expected


@pytest.mark.sanitize
def test_pipes_may_hold_pictures_or_videos(blind, tmp_path):
    contents = {"one": jpeg(0, (300, 400)), "mjpeg": jpeg(0) + jpeg(1) + jpeg(2), "empty": b""}
    contents["ts"] = clip(tmp_path / "a.ts", frames=3).read_bytes()
    for name, content in contents.items():
        os.mkfifo(name)
        threading.Thread(target=(tmp_path / name).write_bytes, args=[content], daemon=True).start()
    expected = {"one": [None], "mjpeg": [0, 1, 2], "ts": [0, 1, 2], "empty": ["empty: the file is empty"]}
    assert frames_by_source(detect_lines(blind, *contents, status=1)) == expected


def test_a_pipe_without_a_writer_holds_up_no_video(blind):
    os.mkfifo("silent")
    with detecting(blind, "silent", clip("a.mp4")) as process:
        assert [next_line(process)["frame"] for _ in range(10)] == list(range(10))


def test_stride_and_max_frames_count_for_each_source(blind):
    lines = detect_lines(blind, clip("a.mp4"), clip("b.mkv", frames=5), "--stride", 3, "--max-frames", 3)
    assert frames_by_source(lines) == {"a.mp4": [0, 3, 6], "b.mkv": [0, 3]}
    assert all(line["time"] == pytest.approx(line["frame"] / 10) for line in lines)


@pytest.mark.sanitize
def test_saved_video_keeps_timing_colours_aspect_and_sound(blind):
    tags = "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -color_range pc"
    options = f"-f lavfi -i sine=d=8.2 -vf setpts=N*N/10/TB,setsar=4/3,gblur=4 -vsync vfr -c:v libx264 {tags}"
    lines = detect_lines(blind, clip("a.mp4", options, size="160x120"), "--save", "out")
    for times in ([line["time"] for line in lines], times_of("out/a.mp4")):
        np.testing.assert_allclose(times, times_of("a.mp4"), atol=1e-3)
    entries = "stream=color_space,color_primaries,color_transfer,color_range,sample_aspect_ratio"
    assert probe("out/a.mp4", entries) == probe("a.mp4", entries)
    assert float(probe("out/a.mp4", "stream=duration")["streams"][1]["duration"]) == pytest.approx(8.2, abs=0.1)
    assert np.abs(pixels_of("out/a.mp4") - pixels_of("a.mp4")).mean() < 3


def test_a_video_that_is_stored_turned_is_seen_upright():
    ffmpeg("-i", EXAMPLE_PICTURE, "-vf", "transpose=clock", *H264.split(), "-crf", 5, "stored.mp4")
    ffmpeg("-i", "stored.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", "turned.mp4")
    got, expected = (sorted(one["box"] for one in detect_objects(EXAMPLE, f)) for f in ("turned.mp4", EXAMPLE_PICTURE))
    np.testing.assert_allclose(got, expected, atol=3)


def test_a_change_of_size_goes_on(blind, tmp_path):
    parts = [clip(tmp_path / f"{size}.h264", size=size).read_bytes() for size in ("64x48", "128x72")]
    (tmp_path / "both.h264").write_bytes(b"".join(parts))
    assert [line["frame"] for line in detect_lines(blind, "both.h264", "--save", "out")] == list(range(20))
    assert len(times_of("out/both.mp4")) == 20


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_an_interrupted_run_leaves_playable_files(blind, number):
    with detecting(blind, clip("a.mp4", frames=600), "-", "--realtime", "--save", "out") as process:
        for _ in range(3):
            next_line(process)
        process.stdout.close() if number == signal.SIGPIPE else process.send_signal(number)
        assert process.wait() == -number and "error" not in process.stderr.read()
    assert os.listdir("out") == ["a.mp4"] and len(times_of("out/a.mp4")) >= 3


def test_a_closed_pipe_leaves_the_stored_frames_so_far(blind):
    with detecting(blind, clip("a.mp4", frames=3000), "--save", "out") as process:
        for _ in range(3):
            next_line(process)
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE
    assert os.listdir("out") == ["a.mp4"] and 2 <= len(times_of("out/a.mp4")) < 3000


def test_a_list_is_answered_as_it_comes_and_replaces_no_later_source(blind, tmp_path):
    os.mkdir("out")
    original = save_picture(tmp_path / "out" / "a.png", noise(9, 9, 1)).read_bytes()
    with detecting(blind, "-", "--save", "out") as process:
        for name, count in ((save_picture("a.png", noise(9, 9)), 1), (clip("b.mp4"), 10), ("a.png", 1)):
            print(name, file=process.stdin, flush=True)
            assert [next_line(process)["source"] for _ in range(count)] == [name] * count
        assert "originals" in process.communicate("out/a.png\n")[1]
    assert (tmp_path / "out" / "a.png").read_bytes() == original
    assert sorted(os.listdir("out")) == ["a-2.png", "a-3.png", "a.png", "b.mp4"]


def test_bad_input_is_named(blind, tmp_path):
    content = clip(tmp_path / "a.avi", "-c:v mpeg4").read_bytes()
    (tmp_path / "codec.avi").write_bytes(content.replace(b"FMP4", b"QQQ7"))
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", "sound.mp4")
    (tmp_path / "unfinished.mp4").write_bytes(clip(tmp_path / "a.mp4").read_bytes()[:1500])
    causes = {"codec.avi": 'no decoder for its codec "QQQ7"', "sound.mp4": "no video", "unfinished.mp4": "moov"}
    outcomes = frames_by_source(detect_lines(blind, *causes, "a.mp4", status=1))
    assert outcomes.pop("a.mp4") == list(range(10))
    assert all(cause in outcomes[name][0] for name, cause in causes.items()), outcomes
    assert "/dev/stdin" in kiln("detect", blind, "-", stdin="\0\0\0 ftypisom", status=1).stderr
    assert "no effect" in kiln("detect", blind, EXAMPLE_PICTURE, "--track", status=2).stderr


def test_tracks_reach_json_label_files_and_drawings():
    ffmpeg("-loop", 1, "-i", EXAMPLE_PICTURE, "-frames:v", 4, "-vf", "crop=600:470:4*n:0", *H264.split(), "a.mp4")
    lines = detect_lines(EXAMPLE, "a.mp4", "--track", "--save", "tracked", "--save-txt", "labels")
    tracks = [[one["track"] for one in sorted(line["detections"], key=lambda one: one["box"])] for line in lines]
    assert sorted(tracks[0]) == [1, 2, 3, 4, 5, 6] and tracks == [tracks[0]] * 4
    assert np.loadtxt("labels/a_3.txt")[:, 5].tolist() == [one["track"] for one in lines[3]["detections"]]
    kiln("detect", EXAMPLE, "a.mp4", "--save", "plain")
    assert (np.abs(pixels_of("tracked/a.mp4") - pixels_of("plain/a.mp4")) > 60).sum() > 4000


def test_a_terminal_shows_each_sources_status(blind):
    arguments = [KILN, "detect", blind, clip("front.mp4"), clip("back.mp4"), "--realtime", "--json"]
    screen, terminal = pty.openpty()
    actions = [(os.POSIX_SPAWN_DUP2, terminal, 2), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    assert os.waitpid(os.posix_spawn(KILN, arguments, os.environ, file_actions=actions), 0)[1] == 0
    lines = os.read(screen, 4000).decode().split("\r")
    os.close(screen), os.close(terminal)
    assert any(line.startswith("front") and "| back" in line and line.count("ms 0 dropped") == 2 for line in lines)


def test_sources_spread_over_gpus_and_fall_back_to_the_cpu(tmp_path):
    stand_in = ROOT / "build" / "stand_in"
    env = {"LD_LIBRARY_PATH": f"{stand_in}/driver:{stand_in}/nvcuvid", "KILN_NVRTC_DIR": str(stand_in / "nvrtc")}
    env |= {"KILN_CACHE_DIR": str(tmp_path / "cache"), "STAND_IN_GPUS": "4"}
    sources = [clip("a.mp4"), clip("b.avi", "-c:v mpeg4")]
    done = kiln("detect", EXAMPLE, *sources, "--effort", 0, "--json", env=env)
    assert frames_by_source(map(json.loads, done.stdout.splitlines())) == {name: [*range(10)] for name in sources}
    assert "over 2 GPUs" in done.stderr and "b.avi: decoding on the CPU" in done.stderr and "a.mp4:" not in done.stderr
    assert "GPUs" not in kiln("detect", EXAMPLE, *sources, "--effort", 0, "--device", "cuda:1", env=env).stderr

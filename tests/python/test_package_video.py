"""kilnrt.Pipeline, against the command and FFmpeg."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE, detect_lines
from package_models import kilnrt
from videos import H264, clip, ffmpeg


def test_results_are_those_of_the_command(tmp_path):
    video = tmp_path / "a.mp4"
    ffmpeg("-loop", 1, "-i", EXAMPLE_PICTURE, "-frames:v", 5, "-vf", "crop=600:470:4*n:0", *H264.split(), video)
    lines = detect_lines(EXAMPLE, video, "--track", "--stride", 2)
    with kilnrt.Pipeline(EXAMPLE, [video, video], track=True, stride=2) as pipeline:
        results = sorted(pipeline, key=lambda result: result.source)
        status = pipeline.status(1)
    assert (status.name, status.state, status.length, status.frames, status.dropped) == (str(video), "ended", 5, 3, 0)
    for result, line in zip(results, lines * 2, strict=True):
        assert (result.frame, result.time, result.width, result.pixels) == (line["frame"], line["time"], 600, None)
        assert result.detections.labels == [one["label"] for one in line["detections"]]
        assert result.detections.tracks.tolist() == [one.get("track", 0) for one in line["detections"]]
        np.testing.assert_allclose(result.detections.boxes, [one["box"] for one in line["detections"]], atol=0.05)
    with pytest.raises(kilnrt.Error, match="closed"):
        next(pipeline)


@pytest.mark.parametrize("tags", ["-colorspace bt709", "-colorspace smpte170m -color_range pc", "-colorspace bt2020nc"])
def test_pixels_have_the_streams_own_colours(blind, tmp_path, tags):
    video = clip(tmp_path / "a.mp4", f"{H264} -vf gblur=3 {tags}", frames=2)
    options = "-sws_flags bilinear+accurate_rnd+full_chroma_int -f rawvideo -pix_fmt rgb24 -"
    expected = np.frombuffer(ffmpeg("-i", video, *options.split()), np.uint8).reshape(2, 48, 64, 3)
    got = [result.pixels for result in kilnrt.Pipeline(blind, video, keep_frames=True)]
    assert np.abs(np.array(got, int) - expected).mean() < 0.5


def test_a_failure_is_raised_and_the_rest_go_on(blind, tmp_path):
    sources, errors, frames = [tmp_path / "missing.mp4", clip(tmp_path / "a.mp4")], [], []
    pipeline = kilnrt.Pipeline(blind, sources)
    with pytest.raises(kilnrt.Error, match=r"missing.mp4.*No such file"):
        frames.extend(result.frame for result in pipeline)
    assert frames + [result.frame for result in pipeline] == list(range(10))
    assert len(list(kilnrt.Pipeline(blind, sources, on_error=lambda source, _: errors.append(source)))) == 10
    assert errors == [0]
    with pytest.raises(kilnrt.Error, match="stride"):
        kilnrt.Pipeline(blind, stride=0)


def test_a_slow_reader_loses_the_oldest_frames_and_a_thread_can_stop_it(blind, tmp_path):
    pipeline = kilnrt.Pipeline(blind, clip(tmp_path / "a.mp4", f"{H264} -r 100", 600), realtime=True, max_delay=0.1)
    while pipeline.status(0).dropped < 20:
        time.sleep(0.05)
    threading.Timer(0.3, pipeline.stop).start()
    frames = [result.frame for result in pipeline]
    assert frames == sorted(frames) and 20 <= frames[-1] + 1 - len(frames) <= pipeline.status(0).dropped
    assert pipeline.is_done and pipeline.next(0) is None


def test_python_exits_while_it_runs(blind, tmp_path):
    script = "import kilnrt, sys; pipeline = kilnrt.Pipeline(*sys.argv[1:], realtime=True); next(pipeline)"
    command = [sys.executable, "-c", script, blind, clip(tmp_path / "a.mp4", frames=600)]
    done = subprocess.run(command, cwd=f"{kilnrt.__path__[0]}/..", capture_output=True, timeout=40)
    assert (done.returncode, done.stderr) == (0, b"")

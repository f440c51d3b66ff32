"""Live sources through `kiln detect`, from servers of the tests' own."""

import os
import signal
import socket
import threading
import time

import pytest
from detectors import EXAMPLE, detect_lines
from harness import kiln
from videos import H264, RtspCamera, clip, detecting, http_server, next_line, times_of


@pytest.fixture
def camera():
    yield (camera := RtspCamera())
    camera.kill()


def trickle(request, content, seconds):
    for start in range(0, len(content), piece := len(content) // 10 + 1):
        request.wfile.write(content[start : start + piece])
        time.sleep(seconds / 10)


def test_an_rtsp_camera_is_connected_again_and_its_password_stays_hidden(camera, tmp_path):
    options = ["--track", "--max-delay", 30, "--save", tmp_path / "out", "--save-txt", tmp_path / "labels", "-v"]
    with detecting(EXAMPLE, camera.address(), *options) as process:
        lines = [next_line(process) for _ in range(5)]
        camera.kill()
        time.sleep(1)
        camera.start()
        while lines[-1]["time"] - lines[-2]["time"] < 1:
            lines.append(next_line(process))
        lines += [next_line(process) for _ in range(5)]
        process.send_signal(signal.SIGINT)
        rest, messages = process.stdout.read(), process.stderr.read()
    assert [line["frame"] for line in lines] == list(range(len(lines)))
    assert all(sum(one["score"] > 0.8 for one in line["detections"]) == 6 for line in lines)
    assert {line["source"] for line in lines} == {camera.address("***")}
    assert "connecting again" in messages and "0 dropped" in messages
    assert "ter#2" not in rest + messages and "ter%232" not in rest + messages
    assert os.listdir(tmp_path / "out") == [name := f"127.0.0.1_{camera.port}_cam.mp4"]
    assert (tmp_path / "labels" / name.replace(".mp4", "_0.txt")).exists()
    assert times_of(tmp_path / "out" / name)[: len(lines)] == pytest.approx([line["time"] for line in lines], abs=1e-3)


@pytest.mark.sanitize
def test_each_fault_is_named_and_holds_up_no_other_source(blind, camera):
    def answer(request):
        request.start(int(request.path[1:]))
        request.wfile.write(b"<html>Log in</html>")

    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed, http_server(answer) as web:
        closed.bind(("127.0.0.1", 0))
        causes = {
            camera.address("secret"): "refuses the user name or password",
            camera.address() + "2": "404",
            f"rtsp://admin:secret@127.0.0.1:{silent.getsockname()[1]}/a": "not answered for 5 s",
            f"http://admin:secret@127.0.0.1:{silent.getsockname()[1]}/a": "not answered for 5 s",
            f"rtsp://admin:secret@127.0.0.1:{closed.getsockname()[1]}/a": "refused",
            f"http://admin:secret@{web}/401": "refuses the user name or password",
            f"http://admin:secret@{web}/200": "not a video",
            f"nonsense://admin:secret@{web}/200": "protocol",
        }
        start = time.monotonic()
        done = kiln("detect", blind, *causes, camera.address(), "--timeout", 5, "--max-frames", 3, status=1)
    assert time.monotonic() - start < 30 and done.stdout.count("frame") == 3
    for address, cause in causes.items():
        shown = address.replace("secret", "***").replace("hun/ter#2", "***")
        assert any(line.startswith(f"error: {shown}: ") and cause in line for line in done.stderr.splitlines()), address
    assert "secret" not in done.stdout + done.stderr + kiln("detect", next(iter(causes)), blind, status=2).stderr


def test_the_wait_between_connections_grows(blind, tmp_path):
    content, calls = clip(tmp_path / "a.ts").read_bytes(), []

    def answer(request):
        calls.append(time.monotonic())
        request.start(503 if 1 < len(calls) < 6 else 200)
        request.wfile.write(content)

    with http_server(answer) as server:
        assert len(detect_lines(blind, f"http://{server}/", "--max-frames", 20, "--max-delay", 30)) == 20
    assert calls[5] - calls[4] > 0.7 and calls[5] - calls[0] > 2


def test_a_download_of_known_length_is_run_once(blind, tmp_path):
    content = clip(tmp_path / "a.mp4", f"{H264} -movflags faststart").read_bytes()

    def answer(request):
        request.start(Content_Length=len(content))
        request.wfile.write(content)

    with http_server(answer) as server:
        for name in ("", "-2"):
            assert len(detect_lines(blind, f"http://{server}/a.mp4?token=secret", "--save", tmp_path / "out")) == 10
            assert (tmp_path / "out" / f"{server.replace(':', '_')}_a{name}.mp4").exists()


def test_an_mjpeg_camera(blind, tmp_path):
    content = clip(tmp_path / "a", "-f mpjpeg", frames=20).read_bytes()

    def answer(request):
        request.start(Content_Type="multipart/x-mixed-replace;boundary=ffmpeg")
        trickle(request, content, 0.5)

    with http_server(answer) as server:
        lines = detect_lines(blind, f"http://{server}/video.cgi", "--max-frames", 30, "--max-delay", 30)
    assert [line["frame"] for line in lines] == list(range(30))
    assert sorted(times := [line["time"] for line in lines]) == times


def test_live_hls_gives_each_frame_once(blind, tmp_path):
    clip(tmp_path / "a.m3u8", f"{H264} -g 5 -hls_time 0.5 -hls_list_size 0", frames=40)
    start = []

    def answer(request):
        start.append(time.monotonic())
        segments = range(min(3 + int((start[-1] - start[0]) * 2), 8) if len(start) > 1 else 3)
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n"
        playlist += "".join(f"#EXTINF:0.5,\na{index}.ts\n" for index in segments)
        content = playlist.encode() if request.path.endswith("m3u8") else (tmp_path / request.path[1:]).read_bytes()
        request.start(Content_Length=len(content))
        request.wfile.write(content)

    with http_server(answer) as server:
        lines = detect_lines(blind, f"http://{server}/live.m3u8", "--max-frames", 30)
    assert [line["time"] for line in lines] == pytest.approx([index / 10 for index in range(30)])


def test_a_local_playlist_does_not_reach_the_network(blind, tmp_path):
    reached = threading.Event()
    with http_server(lambda _: reached.set()) as server:
        lists = {
            "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{server}/a.ts\n#EXT-X-ENDLIST\n",
            "b.ffconcat": f"ffconcat version 1.0\nfile http://{server}/a.ts\n",
            "c.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period>'
            '<AdaptationSet contentType="video"><Representation id="1">'
            f"<BaseURL>http://{server}/a.mp4</BaseURL></Representation></AdaptationSet></Period></MPD>",
        }
        lists |= {f"{name}.mp4": text for name, text in lists.items()}
        for name, text in lists.items():
            (tmp_path / name).write_text(text)
        lines = detect_lines(blind, *(tmp_path / name for name in lists), status=1)
    assert len(lines) == len(lists) and all("error" in line for line in lines) and not reached.is_set()
    clip(tmp_path / "local.m3u8")
    assert len(detect_lines(blind, tmp_path / "local.m3u8")) == 10

"""Clips and servers for the tests of video. The servers listen on loopback only."""

import contextlib
import http.server
import json
import subprocess
import threading
from pathlib import Path

from detectors import EXAMPLE_PICTURE
from harness import KILN

H264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p"


def ffmpeg(*arguments):
    return subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)], check=True, stdout=-1).stdout


def clip(path, options=H264, frames=10, size="64x48"):
    """A moving pattern, at 10 frames a second."""
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=s={size}:r=10:d={frames / 10}", *options.split(), path)
    return path


def probe(path, entries):
    return json.loads(
        subprocess.check_output(["ffprobe", "-v", "error", "-show_entries", entries, "-of", "json", path])
    )


def times_of(path):
    frames = probe(path, "frame=media_type,best_effort_timestamp_time")["frames"]
    return [float(one["best_effort_timestamp_time"]) for one in frames if one["media_type"] == "video"]


@contextlib.contextmanager
def detecting(*arguments):
    """A running `kiln detect --json`. It is killed if the test leaves it running, or hangs."""
    command = [KILN, "detect", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True) as process:
        (watchdog := threading.Timer(120, process.kill)).start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def next_line(process):
    return json.loads(process.stdout.readline())


@contextlib.contextmanager
def http_server(answer):
    """Gives its host and port. `answer` takes each GET request's handler."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.suppress(OSError):
                answer(self)

        def start(self, status=200, **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class RtspCamera:
    def __init__(self):
        self.port = 0
        self.start()

    def start(self):
        script = Path(__file__).with_name("rtsp_server.py")
        self.process = subprocess.Popen(["/usr/bin/python3", script, str(self.port), EXAMPLE_PICTURE], stdout=-1)
        self.port = int(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def address(self, password="hun/ter#2"):
        return f"rtsp://admin:{password}@127.0.0.1:{self.port}/cam"

#!/usr/bin/env python3
"""Runs `kiln detect --track` on four RTSP cameras, 720p at 5 frames a second, while their server is killed and started
again. Needs ffmpeg and mediamtx.

    bench/video/soak.py MODEL PICTURE [--minutes 10] [--kiln build/kiln] [--mediamtx PROGRAM]
"""

import argparse
import contextlib
import json
import signal
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

CAMERAS, RATE, OUTAGE, BETWEEN_OUTAGES = 4, 5, 5, 115
FFMPEG = ["ffmpeg", "-v", "fatal", "-nostdin"]


@contextlib.contextmanager
def running(*command: object) -> Iterator[None]:
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def cameras(mediamtx: str, folder: Path, port: int) -> Iterator[None]:
    settings = f"logLevel: error\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\npaths:\n  all_others:\n"
    settings += "".join(f"{protocol}: false\n" for protocol in ("rtmp", "hls", "webrtc", "srt"))
    (folder / "server.yml").write_text(settings)
    with running(mediamtx, folder / "server.yml"), contextlib.ExitStack() as publishers:
        time.sleep(1)
        for index in range(CAMERAS):
            output = f"-c copy -f rtsp -rtsp_transport tcp rtsp://127.0.0.1:{port}/{index}".split()
            publishers.enter_context(running(*FFMPEG, "-re", "-stream_loop", -1, "-i", folder / "clip.mp4", *output))
        yield


def resident_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("picture")
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--kiln", default="build/kiln")
    parser.add_argument("--mediamtx", default="mediamtx")
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        coding = f"-t 10 -vf scale=1400:788,crop=1280:720:60+60*sin(t*PI/5):30 -pix_fmt yuv420p -bf 0 -g {RATE}".split()
        subprocess.run(
            [*FFMPEG, "-loop", "1", "-r", str(RATE), "-i", options.picture, *coding, folder / "clip.mp4"], check=True
        )
        addresses = [f"rtsp://127.0.0.1:{port}/{index}" for index in range(CAMERAS)]
        kiln = None
        for left in range(options.minutes * 60, 0, -OUTAGE - BETWEEN_OUTAGES):
            with cameras(options.mediamtx, folder, port):
                time.sleep(3)
                if kiln is None:
                    command = [options.kiln, "detect", options.model, *addresses, "--track", "--json"]
                    kiln = subprocess.Popen(command, stdout=stack.enter_context(open(folder / "lines", "w")))
                    stack.callback(kiln.kill)
                is_last = left <= OUTAGE + BETWEEN_OUTAGES
                time.sleep(left if is_last else BETWEEN_OUTAGES - 3)
                print(f"resident memory: {resident_megabytes(kiln.pid):.1f} MB", flush=True)
                if is_last:
                    kiln.send_signal(signal.SIGINT)
                    kiln.wait()
            time.sleep(OUTAGE - 1)

        times = defaultdict(list)
        for line in map(json.loads, (folder / "lines").read_text().splitlines()):
            times[line["source"]].append(line["time"])
    for source, seen in sorted(times.items()):
        gaps = [round(later - earlier, 1) for earlier, later in pairwise(seen) if later - earlier > 1.5 / RATE]
        print(f"{source}: {len(seen)} frames in {seen[-1]:.0f} s, with gaps of {gaps} s")


if __name__ == "__main__":
    main()

"""A fork while other threads work leaves the child able to work too."""

import subprocess
import sys
from pathlib import Path

from detectors import EXAMPLE
from package_models import kilnrt

SCRIPT = """
import os, signal, sys, threading, time
import kilnrt, numpy as np

engine = kilnrt.build(sys.argv[1], device="cpu", effort=0, threads=3)
detector, context = kilnrt.Detector(engine), kilnrt.Context(engine)
picture = np.random.default_rng(0).random(engine.inputs[0].opt_shape, np.float32)
frame = np.zeros((48, 64, 3), np.uint8)
jobs = [lambda: detector.detect(frame).boxes, lambda: context.run(picture)[0], lambda: engine.run(picture)[0]]
expected, done = [job() for job in jobs], threading.Event()

def repeat(job):
    while not done.is_set():
        job()

threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
for thread in threads:
    thread.start()
for _ in range(4):
    time.sleep(0.01)
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(0 if all(np.array_equal(job(), result) for job, result in zip(jobs, expected)) else 1)
    print(os.waitpid(child, 0)[1], end=" ")
done.set()
"""


def test_the_child_detects_and_runs():
    package = Path(kilnrt.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, EXAMPLE], cwd=package, capture_output=True, text=True, timeout=200
    )
    assert done.stdout.split() == ["0"] * 4, done.stderr

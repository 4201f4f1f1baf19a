"""What several benchmarks share."""

import os
import subprocess
import time
from pathlib import Path

import cv2

ROOT = Path(__file__).resolve().parent.parent


def peer_command():
    if not (ROOT / ".venv-peers/.ready").exists():
        subprocess.run([ROOT / "benchmarks/peers/set_up.sh"], check=True)
    return [str(ROOT / ".venv-peers/bin/python"), str(ROOT / "benchmarks/peers/yolo.py")]


def timed(*command):
    """Seconds, and the peak of resident memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, errors
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def save_jpeg(path, pixels, quality=95):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return path

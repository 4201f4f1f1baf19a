"""What several benchmarks share."""

import re
import subprocess
import tempfile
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
    started, peak_kib = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(map(str, command), stdout=log, stderr=log)
        while process.poll() is None:  # wait4's own figure would start from this process's size.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s+(\d+)", status))])
            time.sleep(0.01)
        log.seek(0)
        assert process.returncode == 0, log.read().decode()
    return time.perf_counter() - started, peak_kib * 1024 / 1e6


def save_jpeg(path, pixels, quality=95):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return path

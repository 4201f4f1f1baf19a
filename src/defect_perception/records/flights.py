"""The node's folder of inspections: which one to carry on with, and what to call a new one."""

import fcntl
import os
import secrets
import time
from pathlib import Path

from defect_perception.errors import RecordError
from defect_perception.records.database import RECORD_FILE, Record


def new_inspection_id() -> str:
    """The random part keeps it unique on a computer whose clock was never set."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(3)}"


def claim(folder: Path) -> bool:
    """Locks a folder until this process ends, however it ends. False if another has it."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        return False
    return True


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def interrupted_record(root: Path, within_s: float, source: str) -> Record | None:
    """The latest record, if its node died without finishing it, and only a short while ago.

    A pulled battery leaves a record unfinished too, but the next boot is a new flight.
    """
    try:
        latest = max(root.glob(f"*/{RECORD_FILE}"), key=lambda path: path.stat().st_mtime)
        if abs(time.time() - latest.stat().st_mtime) >= within_s:
            return None
        record = Record(latest)
        state = [record.about().get(name) for name in ("finished", "source", "boot")]
        if state == [False, source, boot_id()] and claim(latest.parent):
            return record
        record.close()
    except (ValueError, OSError, RecordError):  # None yet, or one that must be left as it is.
        pass
    return None

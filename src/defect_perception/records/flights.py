"""Where the node records, and when it carries on with an earlier record."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from defect_perception.errors import RecordError
from defect_perception.records.database import RECORD_FILE, Record
from defect_perception.records.file_names import REPORT_FILE


class Moment(NamedTuple):
    """On clocks that are never wrong, unlike the computer's own."""

    boot: str
    uptime_s: float
    gps_time: float | None

    @classmethod
    def now(cls, gps_time: float | None) -> "Moment":
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return cls(boot, time.clock_gettime(time.CLOCK_BOOTTIME), gps_time)

    def since(self, earlier: "Moment") -> float | None:
        if self.boot == earlier.boot:
            return self.uptime_s - earlier.uptime_s
        return self.gps_time - earlier.gps_time if self.gps_time and earlier.gps_time else None


def new_inspection_id(utc: float | None = None) -> str:
    """The random part keeps it unique on a computer whose clock was never set."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(utc))}-{secrets.token_hex(3)}"


def claim(folder: Path) -> bool:
    """Locks a folder until this process ends, however it ends. False if another has it."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        return False
    return True


def record_to_carry_on(
    root: Path, now: Moment, within_s: float, source: str, ours: Path | None = None
) -> Record | None:
    """The latest record, if its node ran a short while ago, and crashed or was switched off.

    A node that was stopped and started within one boot was meant to begin anew.
    """
    recent = []
    for path in root.glob(f"*/{RECORD_FILE}"):
        with suppress(RecordError), closing(Record(path)) as record:  # A bad one is left alone.
            alive = record.one_about("alive") if path.parent != ours else None
            age = now.since(then := Moment(*alive)) if alive else None
            if age is not None and 0 <= age < within_s and record.one_about("source") == source:
                was_ended = then.boot == now.boot and record.one_about("finished")
                recent.append((age, path, was_ended or bool(record.decisions())))
    if not recent:
        return None
    _, path, is_closed = min(recent)
    return Record(path) if not is_closed and claim(path.parent) else None


def write_missing_reports(
    root: Path, ours: Path, write_report: Callable[[Path], None]
) -> Iterator[Path]:
    """For the flights that ended with a pulled battery. Yields each one's folder."""
    for path in root.glob(f"*/{RECORD_FILE}"):
        with suppress(RecordError, OSError), closing(Record(path)) as record:
            if path.parent == ours or record.one_about("finished"):
                continue
            report, changed = path.with_name(REPORT_FILE), path.stat().st_mtime_ns
            # It takes the record's time, as this computer's clock may not say which is newer.
            if not report.exists() or report.stat().st_mtime_ns != changed:
                write_report(path.parent)
                os.utime(report, ns=(changed, changed))
                yield path.parent

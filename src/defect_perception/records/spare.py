"""Holds in shared memory the alerts that the disk has not taken, so that they outlive a crash."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from defect_perception.errors import RecordError
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.inspection.alert import Alert
from defect_perception.records.database import Record


class Spare:
    """If this fails too, the alerts still go out, marked as not recorded."""

    def __init__(self, inspection_id: str) -> None:
        self._path = Path("/dev/shm", f"defect_perception-{inspection_id}.sqlite")

    def add(self, alerts: Sequence[Alert], origin: Geodetic | None) -> None:
        with suppress(RecordError, OSError):
            self._path.touch(0o600)
            with closing(Record(self._path, create=True)) as record:
                record.write({"origin": origin}, alerts, {}, [])

    def held(self) -> tuple[list[Alert], Geodetic | None]:
        """With the origin of their map."""
        with suppress(RecordError), closing(Record(self._path)) as record:
            origin = record.one_about("origin")
            return record.alerts(), origin and Geodetic(*origin)
        return [], None

    def clear(self) -> None:
        with suppress(OSError):
            self._path.unlink()

"""Holds in shared memory the alerts that the disk has not taken, so that they outlive a crash."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from defect_perception.errors import RecordError
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.inspection.alert import Alert
from defect_perception.records.database import Record


class FallbackStore:
    """If this fails too, the alerts still go out, marked as not recorded."""

    def __init__(self, about: Mapping[str, Any]) -> None:
        """With `about` it is a record of its own, which `report` opens."""
        self.path, self._about = Path("/dev/shm", f"defect_perception-{about['id']}.sqlite"), about

    def add(self, alerts: Sequence[Alert], origin: Geodetic | None, frames: int) -> None:
        with suppress(RecordError, OSError):
            self.path.touch(0o600)
            with closing(Record(self.path, create=True)) as record:
                record.write({**self._about, "origin": origin, "frames": frames}, alerts, {}, [])

    def held(self) -> tuple[list[Alert], Geodetic | None]:
        """With the origin of their map."""
        with suppress(RecordError), closing(Record(self.path)) as record:
            origin = record.one_about("origin")
            return record.alerts(), origin and Geodetic(*origin)
        return [], None

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()

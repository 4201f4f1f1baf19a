"""Writes a running pipeline's alerts, evidence and path into its record."""

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from defect_perception.assets.coverage import Shortfall
from defect_perception.assets.survey import Survey
from defect_perception.errors import InputError, RecordError
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.inspection.alert import Alert, iso_time
from defect_perception.pipeline.pipeline import Pipeline, Snapshot
from defect_perception.records.database import RECORD_FILE, Record
from defect_perception.records.evidence import Evidence, make_evidence

# Of alerts' pictures. After a full disk, a little room must be enough for the alerts themselves.
_MOST_UNSAVED, _MOST_IN_A_WRITE = 300, 16
_RESERVE_BYTES = 2 << 20  # Some hundreds of alerts, and hours of the flown path.


class Recorder:
    """What a failed write held is kept, and goes into the next."""

    def __init__(
        self,
        folder: Path,
        pipeline: Pipeline,
        inspection_id: str,
        source: str,
        now: float | None = None,
        reserve: Path | None = None,
    ) -> None:
        """`reserve` is a file that holds room for the alerts, in case the disk fills up."""
        self.folder = folder
        self._reserve, self._is_full = reserve, False
        self._pipeline = pipeline
        self._record: Record | None = None
        self._unsaved: list[Alert] = []
        self._evidence: dict[str, Evidence] = {}
        self._path_saved, self._stored_at = 0, 0.0
        self._skipped_before, self._doubt_before = 0, ""
        pipeline.restore(inspection_id)
        models = pipeline.models
        model = models.main.model
        self._about: dict[str, Any] = {
            "id": inspection_id,
            "source": source,
            "started": iso_time(now or time.time()),
            "release": version("defect_perception"),
            "model": {"name": model.name, "card": model.card.model_dump(mode="json")},
            "other_models": {each.name: each.card.sha256 for each in models.loaded[1:]},
            "backend": models.main.backend.description,
            "settings": pipeline.settings.model_dump(mode="json"),
            "finished": False,
            "needed_px": models.policies.needed_px,
        }
        if pipeline.towers:
            self._about["towers"] = pipeline.towers
        self.description = dict(self._about)
        self._surveys_saved: Mapping[str, Survey] = {}
        self._glimpses_saved: Mapping[str, Shortfall] = {}

    @property
    def warning(self) -> str:
        return "the disk is full, so alerts are saved without their pictures" * self._is_full

    def resume(
        self, record: Record, unsaved: Sequence[Alert] = (), origin: Geodetic | None = None
    ) -> list[Alert]:
        """Carries on with an earlier record, and with what that had not taken. Returns all."""
        about, path = record.about(), record.flown_path()
        saved = {alert.number: alert for alert in record.alerts()}
        self._unsaved = [x for x in unsaved if x.revision >= saved.get(x.number, x).revision]
        alerts = list((saved | {alert.number: alert for alert in self._unsaved}).values())
        self._record, self._path_saved = record, len(path)
        # The first start's model and settings stay. Ours are kept beside them.
        towers = {"towers": self._about.pop("towers")} if "towers" in self._about else {}
        restarts = [*about.get("restarts", []), self._about]
        needed_px = {"needed_px": about.get("needed_px", self._about["needed_px"])}
        self._about = {"restarts": restarts, "finished": False, **towers, **needed_px}
        self._skipped_before, self._doubt_before = about.get("skipped", 0), about.get("doubt", "")
        origin = Geodetic(*about["origin"]) if about.get("origin") else origin
        earlier = Snapshot(
            world=WorldFrame(origin) if origin else None,
            frames=about.get("frames", 0),
            path=path,
            unplaced=about.get("unplaced", {}),
            surveys=record.surveys(),
            glimpses=record.glimpses(),
            signs=about.get("signs", {}),
        )
        self._surveys_saved = earlier.surveys
        self._pipeline.restore(self.description["id"], earlier, alerts)
        return alerts

    def store_soon(self, alerts: Sequence[Alert]) -> None:
        """Offline nobody waits for an alert, and one write a second is enough."""
        self._take(alerts)
        is_due = self._unsaved and time.monotonic() - self._stored_at > 1
        if is_due or len(self._evidence) >= _MOST_UNSAVED:
            self.store()

    def store(self, alerts: Sequence[Alert] = (), **about: Any) -> None:
        """Returns once the alerts are on disk, or raises RecordError."""
        self._take(alerts)
        self._stored_at = time.monotonic()
        state = self._pipeline.snapshot()
        self._about |= about | {
            "origin": state.world and state.world.origin,
            "frames": state.frames,
        }
        # Written as they arise, since a flight may end with a pulled battery.
        self._about |= {"unplaced": state.unplaced, "signs": state.signs}
        self._about["doubt"] = state.warning or self._doubt_before
        path = state.path[self._path_saved :]
        if state.glimpses is not self._glimpses_saved:
            self._about["glimpses"] = {name: x.name for name, x in state.glimpses.items()}
            self._glimpses_saved = state.glimpses
        self._is_full = not self._has_reserve()
        try:
            self._write(path)
            while self._evidence and not self._is_full:
                self._write([])
        except RecordError:
            if not self._give_up_reserve():
                raise
            self._write(state.path[self._path_saved :])

    def finish(self, is_complete: bool, skipped: int, **about: Any) -> None:
        self.store(finished=is_complete, skipped=self._skipped_before + skipped, **about)
        self._open().close()

    def discard(self) -> None:
        """For a record in which nothing has been found."""
        if self._record:
            self._record.close()
        with suppress(OSError):
            (self.folder / RECORD_FILE).unlink()
            self.folder.rmdir()

    def _has_reserve(self) -> bool:
        """Makes it if there is ample room. False only where the disk is too full for it."""
        with suppress(OSError):  # The write that follows reports what else is wrong.
            if self._reserve and not self._reserve.exists():
                if shutil.disk_usage(self._reserve.parent).free < 2 * _RESERVE_BYTES:
                    return False
                with self._reserve.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
        return True

    def _give_up_reserve(self) -> bool:
        with suppress(OSError):
            if self._reserve and shutil.disk_usage(self._reserve.parent).free < _RESERVE_BYTES:
                self._reserve.unlink()
                self._is_full = True
                return True
        return False

    def _write(self, path: Sequence[Geodetic]) -> None:
        count = 0 if self._is_full else _MOST_IN_A_WRITE
        evidence = dict(islice(self._evidence.items(), count))
        # A survey holds its own signs of defects, so it may safely get here before their alerts.
        saved, now = self._surveys_saved, self._pipeline.snapshot().surveys
        keys = (
            [] if now is saved else [x for x in {**saved, **now} if now.get(x) is not saved.get(x)]
        )
        surveys = [(key, now.get(key)) for key in keys]
        self._open().write(self._about, self._unsaved, evidence, path, surveys)
        self._about, self._unsaved, self._surveys_saved = {}, [], now
        self._evidence = dict(islice(self._evidence.items(), count, None))
        self._path_saved += len(path)

    def _take(self, alerts: Sequence[Alert]) -> None:
        self._unsaved += [alert.without_picture() for alert in alerts]
        for picture, shown in groupby(alerts, key=lambda alert: alert.picture):
            with suppress(InputError):  # The report says of each alert that lacks its picture.
                if picture and len(self._evidence) < _MOST_UNSAVED:
                    self._evidence |= make_evidence(picture, list(shown))

    def _open(self) -> Record:
        if self._record is None:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise RecordError(f"cannot create {self.folder}: {error.strerror}") from error
            self._record = Record(self.folder / RECORD_FILE, create=True)
        return self._record

"""Records alerts and then announces them, on a thread of its own: a disk must not delay frames."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from defect_perception.errors import RecordError
from defect_perception.inspection.alert import Alert, iso_time
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.records.database import Record
from defect_perception.records.fallback_store import FallbackStore
from defect_perception.records.flights import (
    Moment,
    claim,
    new_inspection_id,
    record_to_carry_on,
    write_missing_reports,
)
from defect_perception.records.recorder import Recorder

LIVE, REPLAY = "live", "replay"
_SAVE_EVERY_S = 1.5  # The path, the coverage and a sign of life. It also finds a full disk.
CLOCK_ERROR_S = 60.0  # Beyond this, records are dated by the GPS.
_STALLED_AFTER_S, _LONGEST_END_S = 3.0, 20.0
_STALLED = "the disk has stalled"
_RESERVE_FILE = ".reserve"
_MOST_WAITING_PICTURES = 16


class AsyncRecorder:
    def __init__(
        self,
        pipeline: Pipeline,
        root: Path,
        resume_within_s: float,
        source: str,
        announce: Callable[[Sequence[Alert]], None],
        write_report: Callable[[Path], None],
        log: Callable[[str], None],
        complain: Callable[[str], None],
    ) -> None:
        self._disk_fault = self._own_fault = ""
        self._pipeline, self._root, self._source = pipeline, root, source
        self._resume_within_s = resume_within_s
        self._announce, self._log, self._complain = announce, log, complain
        self._write_report = write_report
        self._lock = threading.Lock()
        self._is_blank = True  # Then it may yet give way to the record from before a reboot.
        self._open(record_to_carry_on(root, self._now(), resume_within_s, source))
        self._awaits_gps_time = source == LIVE
        self._batches: queue.SimpleQueue[Sequence[Alert] | None] = queue.SimpleQueue()
        self._disk = futures.ThreadPoolExecutor(1)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()
        threading.Thread(target=self._report_earlier_flights, daemon=True).start()

    @property
    def fault(self) -> str:
        return "; ".join(
            filter(None, (self._disk_fault or self._recorder.warning, self._own_fault))
        )

    @property
    def is_disk_at_fault(self) -> bool:
        return bool(self._disk_fault or self._recorder.warning)

    @property
    def has_new_gps_time(self) -> bool:
        """While the disk is stalled it has to wait, so that the frames need not."""
        return self._awaits_gps_time and bool(self._now().gps_time) and not self._is_stalled

    def follow_gps_time(self) -> None:
        """Only the GPS can tell a battery swap from next week. Call it between frames."""
        now = self._now()
        assert now.gps_time
        self._awaits_gps_time = False
        self.submit(self._pipeline.conclude(end_tracks=True) if self._is_blank else [])
        is_misdated = abs(now.gps_time - time.time()) > CLOCK_ERROR_S
        with self._lock:
            if self._is_blank:
                within = self._resume_within_s
                earlier = record_to_carry_on(self._root, now, within, self._source, self.folder)
                if earlier or is_misdated:
                    self._recorder.discard()
                    self._open(earlier)
            elif is_misdated and not self.is_resumed:
                self._store([], started=iso_time(now.gps_time - now.uptime_s + self._opened_s))

    def submit(self, alerts: Sequence[Alert]) -> None:
        if self._batches.qsize() > _MOST_WAITING_PICTURES:  # Whole frames would fill the memory.
            alerts = [alert.without_picture() for alert in alerts]
        if alerts:
            self._is_blank = False
            self._batches.put(alerts)

    def flush(self) -> None:
        """The last thing before an abrupt end."""
        self._batches.put(None)
        self._thread.join(_SAVE_EVERY_S)

    def finish(self, skipped: int) -> bool:
        """False if the disk hangs. Only an abrupt end of the process then frees its thread."""
        self._batches.put(None)
        self._thread.join()
        try:
            self._disk.submit(self._close, skipped).result(_LONGEST_END_S)
        except futures.TimeoutError:
            self._disk_fault = _STALLED
            return False
        return True

    def _close(self, skipped: int) -> None:
        self._store([])
        if self._attempt(self._recorder.finish, True, skipped):
            self._fallback.clear()
            self._attempt(self._write_report, self.folder)

    def _report_earlier_flights(self) -> None:
        for folder in write_missing_reports(self._root, self.folder, self._write_report):
            self._log(f"wrote the report of a flight that was cut short, in {folder}")

    @property
    def _is_stalled(self) -> bool:
        return self._disk_fault == _STALLED

    def _open(self, earlier: Record | None) -> None:
        now = self._now()
        name = earlier.one_about("id") if earlier else new_inspection_id(now.gps_time)
        self.folder = earlier.path.parent if earlier else self._root / name
        self._recorder = Recorder(
            self.folder,
            self._pipeline,
            name,
            self._source,
            now.gps_time,
            self._root / _RESERVE_FILE,
        )
        self._fallback = FallbackStore(self._recorder.description)
        self.is_resumed, self._opened_s = earlier is not None, now.uptime_s
        self._log(f"{'carrying on' if earlier else 'recording'} in {self.folder}")
        if earlier:
            alerts = self._recorder.resume(earlier, *self._fallback.held())
            then = Moment(*earlier.one_about("alive"))
            self._announce([replace(alert, is_old=then.boot != now.boot) for alert in alerts])
            self._is_blank = not alerts and not then.gps_time
        else:
            with suppress(OSError):  # The first write reports it.
                self.folder.mkdir(parents=True)
                claim(self.folder)
        self._store([])

    def _now(self) -> Moment:
        is_live = self._source == LIVE
        return Moment.now(self._pipeline.gps_time if is_live else None)

    def _store(self, alerts: Sequence[Alert], **about: object) -> bool:
        return self._attempt(partial(self._recorder.store, alerts, alive=self._now(), **about))

    def _work(self) -> None:
        writes: deque[futures.Future[bool]] = deque()
        while True:
            try:
                alerts = self._batches.get(timeout=_SAVE_EVERY_S)
            except queue.Empty:
                alerts = []
            if alerts is None:
                return
            while writes and writes[0].done():
                writes.popleft()
            if len(writes) > _MOST_WAITING_PICTURES:
                alerts = [alert.without_picture() for alert in alerts]
            if alerts or not writes:
                writes.append(self._disk.submit(self._store_in_turn, alerts))
            try:  # Behind a write that has stalled, alerts wait no longer.
                recorded = writes[-1].result(_STALLED_AFTER_S if len(writes) == 1 else 0)
            except futures.TimeoutError:
                recorded, self._disk_fault = False, _STALLED
            if recorded:
                self._fallback.clear()
            elif alerts:
                self._despite_errors(self._hold, alerts)
            for alert in filter(lambda each: each.is_news, alerts):
                self._despite_errors(self._announce, [replace(alert, recorded=recorded)])

    def _despite_errors(
        self, step: Callable[[Sequence[Alert]], None], alerts: Sequence[Alert]
    ) -> None:
        """The fault stays, as somebody has then missed an alert."""
        try:
            step(alerts)
        except Exception as error:
            self._own_fault = f"alert {alerts[0].id} was not passed on: {error!r}"
            self._complain(self._own_fault)

    def _hold(self, alerts: Sequence[Alert]) -> None:
        state = self._pipeline.snapshot()
        if not self._fallback.path.exists():
            self._complain(f"until the disk takes them, alerts are held in {self._fallback.path}")
        self._fallback.add(alerts, state.world.origin if state.world else None, state.frames)

    def _store_in_turn(self, alerts: Sequence[Alert]) -> bool:
        with self._lock:
            return self._store(alerts)

    def _attempt(self, write: Callable[..., None], *arguments: object) -> bool:
        try:
            write(*arguments)
        except Exception as error:  # Whatever went wrong, the alerts must still go out.
            fault = str(error) if isinstance(error, RecordError) else f"cannot record: {error!r}"
            if fault != self._disk_fault:
                self._complain(fault)
            self._disk_fault = fault
        else:
            self._disk_fault = ""
        return not self._disk_fault

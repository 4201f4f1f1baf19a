"""Records alerts and then announces them, on a thread of its own: a disk must not delay frames."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from defect_perception.errors import RecordError
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.pipeline import Pipeline
from defect_perception.records.flights import boot_id, claim, interrupted_record, new_inspection_id
from defect_perception.records.recorder import Recorder

_SAVE_EVERY_S = 5.0  # The path; and the file's time then says that its node was alive.
_MOST_WAITING_PICTURES = 16


class Scribe:
    def __init__(
        self,
        pipeline: Pipeline,
        root: Path,
        resume_within_s: float,
        source: str,
        announce: Callable[[Sequence[Alert]], None],
        complain: Callable[[str], None],
    ) -> None:
        self.fault = ""
        self._announce, self._complain = announce, complain
        earlier = interrupted_record(root, resume_within_s, source)
        name = earlier.about()["id"] if earlier else new_inspection_id()
        self.folder = earlier.path.parent if earlier else root / name
        self._recorder = Recorder(self.folder, pipeline, name, source)
        self.is_resumed = earlier is not None
        if earlier:
            announce(self._recorder.resume(earlier))
        else:
            with suppress(OSError):  # The first write reports it.
                self.folder.mkdir(parents=True)
                claim(self.folder)
        self._attempt(partial(self._recorder.store, boot=boot_id()))
        self._batches: queue.SimpleQueue[Sequence[Alert] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, alerts: Sequence[Alert]) -> None:
        if self._batches.qsize() > _MOST_WAITING_PICTURES:  # Whole frames would fill the memory.
            alerts = [alert.without_picture() for alert in alerts]
        if alerts:
            self._batches.put(alerts)

    def finish(self, skipped: int) -> None:
        self._batches.put(None)
        self._thread.join()
        self._attempt(self._recorder.finish, True, skipped)

    def _work(self) -> None:
        while True:
            try:
                alerts = self._batches.get(timeout=_SAVE_EVERY_S)
            except queue.Empty:
                alerts = []
            if alerts is None:
                return
            recorded = self._attempt(self._recorder.store, alerts)
            self._announce([replace(alert, recorded=recorded) for alert in alerts if alert.is_news])

    def _attempt(self, write: Callable[..., None], *arguments: object) -> bool:
        try:
            write(*arguments)
        except Exception as error:  # Whatever went wrong, the alerts must still go out.
            fault = str(error) if isinstance(error, RecordError) else f"cannot record: {error!r}"
            if fault != self.fault:
                self._complain(fault)
            self.fault = fault
        else:
            self.fault = ""
        return not self.fault

"""A thread of the lowest priority, which works on the newest item that it was given."""

import os
import threading
from collections.abc import Callable
from typing import Generic

from defect_perception.pipeline.mailbox import Item, Mailbox

_LOWEST_PRIORITY = 19
_LONGEST_WAIT_S = 8.0


class Background(Generic[Item]):
    def __init__(self, work: Callable[[Item | None], None], wake_every_s: float) -> None:
        """`work` gets None when it wakes with nothing new."""
        self._work, self._wake_every_s = work, wake_every_s
        self._items: Mailbox[Item] = Mailbox()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, item: Item) -> None:
        self._items.put(item)

    def close(self) -> bool:
        """Says whether the thread has ended. One that hangs is left behind."""
        self._items.close()
        self._thread.join(_LONGEST_WAIT_S)
        return not self._thread.is_alive()

    def _run(self) -> None:
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _LOWEST_PRIORITY)
        while self._items.is_open:
            self._work(self._items.take(self._wake_every_s))

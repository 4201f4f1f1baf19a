"""Says why the perception node is not running yet, as nobody in the field reads its log."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus

from defect_perception.errors import (
    BackendError,
    InputError,
    ModelError,
    UserError,
    without_passwords,
)
from defect_perception.inference.backend import Building
from defect_perception.nodes.diagnostics import Diagnostics
from defect_perception.pipeline.status import CONDITION_KEY, InspectionStatus

_CAUSES = {
    ModelError: "bad model",
    BackendError: "GPU or engine fault",
    InputError: "bad tower list or lens file",
}
_EVERY_S, _LAST_WORDS = 0.4, 4


@contextmanager
def starting(diagnostics: Diagnostics) -> Iterator[Callable[[str], None]]:
    """Yields a function that takes the lines of the log."""
    state: list[Any] = [DiagnosticStatus.WARN, "starting", "starting"]
    is_over = threading.Event()

    def say() -> None:
        level, text, words = state
        condition = InspectionStatus(is_detecting=False, is_starting=True, problem=words)
        diagnostics.publish(level, text, {CONDITION_KEY: condition.model_dump_json()})

    def keep_saying() -> None:
        while not is_over.wait(_EVERY_S):
            say()

    def hear(line: str) -> None:
        if isinstance(line, Building):
            state[1:] = line, "building an engine"

    (thread := threading.Thread(target=keep_saying, daemon=True)).start()
    try:
        yield hear
    except UserError as error:
        words = _CAUSES.get(type(error), "bad parameter")
        state[:] = DiagnosticStatus.ERROR, without_passwords(str(error)), words
        is_over.wait(_LAST_WORDS * _EVERY_S)
        raise
    finally:
        is_over.set()
        thread.join()

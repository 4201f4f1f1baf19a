"""The interface that both back ends offer."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


class Building(str):
    """The line of the log which says that an engine is being built, and the start will be slow."""


class Backend(Protocol):
    """Runs one graph. Fill `inputs` in place, call `run`, and use the outputs before the next."""

    @property
    def description(self) -> str: ...

    @property
    def inputs(self) -> Arrays: ...

    def run(self, unchanged: tuple[str, ...] = ()) -> Arrays:
        """`unchanged` names inputs that are as in the last run, and need no upload."""

    def close(self) -> None: ...

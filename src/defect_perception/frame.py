"""One camera frame on its way through the pipeline."""

from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8, [H, W, 3] in BGR order unless a name says otherwise


class Picture(Protocol):
    """An image that is decoded on demand, so that the work shrinks with the size asked for."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the upright image at full size."""

    def bgr(self, width: int, height: int) -> Pixels: ...


@dataclass(frozen=True)
class Frame:
    picture: Picture
    source: str = ""  # A photo's name, or the frame's place in its stream.
    stamp: float | None = None  # Seconds, on the clock of the poses.
    stamp_is_utc: bool = True  # False for a place in a video, or a time of unknown zone.
    fix_stamp: float | None = None  # That of the latest fix, when the frame arrived.
    follows_uninspected: bool = False  # Live zoom had no time for the frame before it.
    version: str = ""  # Of a recorded frame: changes with its file.

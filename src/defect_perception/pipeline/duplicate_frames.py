"""image_transport offers each frame both raw and compressed. One of the two is enough."""

from collections import deque

_PROOF = 3  # Stamps that came in both forms. A single one may be two frames with a fixed stamp.


class DuplicateFrameFilter:
    """Knows the second copy of a frame, once the camera has shown that it sends two."""

    def __init__(self) -> None:
        self._recent: deque[tuple[bool, float]] = deque(maxlen=8)
        self._doubled: deque[float] = deque(maxlen=_PROOF)

    def is_second(self, is_raw: bool, stamp: float) -> bool:
        is_twin = (not is_raw, stamp) in self._recent
        self._recent.append((is_raw, stamp))
        if is_twin:
            self._doubled.append(stamp)
        return is_twin and len(set(self._doubled)) == _PROOF

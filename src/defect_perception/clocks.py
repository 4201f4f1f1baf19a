"""Maps a device's time since boot to our time."""

from collections import deque

_WINDOW_S = 10.0  # Long enough to hold a prompt message, too short for crystals to drift apart.
_JUMP_S = 1.0
_GPS_EPOCH, _WEEK_S, _LEAP_S = 315_964_800, 604_800, 18  # The leap seconds are those since 2017.


def utc_of_gps(week: float, seconds: float) -> float:
    return _GPS_EPOCH + week * _WEEK_S + seconds - _LEAP_S


class BootClock:
    """A message can only arrive late, so the smallest recent delay is the best offset."""

    def __init__(self) -> None:
        self._offsets: deque[tuple[float, float]] = deque()  # Arrival and offset, both rising.
        self._last_boot_s = 0.0

    def stamp(self, boot_ms: int, arrival: float) -> float:
        boot_s, offsets = boot_ms / 1000, self._offsets
        if not boot_ms:  # Some gimbals never fill it in.
            return arrival
        if boot_s < self._last_boot_s - _JUMP_S:  # It rebooted.
            offsets.clear()
        self._last_boot_s = boot_s
        while offsets and offsets[-1][1] >= arrival - boot_s:
            offsets.pop()
        offsets.append((arrival, arrival - boot_s))
        while offsets[0][0] < arrival - _WINDOW_S:
            offsets.popleft()
        return boot_s + offsets[0][1]

"""Decides what to add to the clock of a card's photos, and of each video, to get a log's time."""

from collections.abc import Mapping, Sequence

import numpy as np

from defect_perception.errors import InputError
from defect_perception.geometry.poses import Fix
from defect_perception.inspection.alert import iso_time
from defect_perception.sources.clock_offset import SAME_PLACE_M, LoggedPath, zone_of
from defect_perception.sources.source import Moment

PHOTOS = ""  # Their name among the videos'.


class LogTiming:
    def __init__(self, fixes: Sequence[Fix], given_s: float | None) -> None:
        """`given_s` is the user's offset."""
        self.notes: list[str] = []
        self._fixes, self._given_s, self._path = fixes, given_s, LoggedPath(fixes)

    def offsets(self, parts: Mapping[str, Sequence[Moment]]) -> dict[str, float]:
        """Of the parts that were taken during the log. Raises if none was."""
        offsets: dict[str, float] = {}
        faults = []
        for name in sorted(parts):  # The photos first, as videos share their clock.
            usual_s = offsets.get(PHOTOS, self._given_s or 0.0)
            try:
                offsets[name] = self._offset(name, parts[name], usual_s)
            except InputError as error:
                faults.append(error)
        if not offsets:
            raise faults[0] if faults else InputError("no photo or video can be read")
        self.notes += map(str, faults)
        return offsets

    def _offset(self, name: str, moments: Sequence[Moment], usual_s: float) -> float:
        what = name or "the photos"
        if not moments:
            lack = f"{name} has no start time" if name else "no photo has a time in its tags"
            raise InputError(f"{lack}, so it cannot be matched with the log")
        # An MP4's own time is in UTC on some cameras whose photos are in local time.
        choices = (usual_s, usual_s - zone_of(usual_s)) if name else (usual_s,)
        usual_s = next((x for x in choices if self._covers(moments, x)), usual_s)
        miss_m = self._path.miss_m(moments, usual_s)
        is_near = miss_m is not None and miss_m < SAME_PLACE_M
        is_given = self._given_s is not None
        fit = (
            None if is_near and is_given else self._path.fit(moments, usual_s if is_near else None)
        )
        if fit and not fit.allows(usual_s) and not (is_near and fit.choice_s is None):
            least, most = fit.offsets_s[[0, -1]]
            if (found_s := fit.choice_s) is None and not (is_given and miss_m is None):
                raise InputError(
                    f"the camera's clock is off: the GPS positions of {what} fit the log with a "
                    f"--clock-offset-s from {least:.0f} to {most:.0f}; give the right one"
                )
            if found_s is not None and is_given and not name:
                raise InputError(
                    f"--clock-offset-s {usual_s:g} does not fit the photos' own GPS positions, "
                    f"which give {found_s:.1f}; leave it out to use that"
                )
            if found_s is not None:
                self.notes.append(
                    f"added {found_s:.1f} s to the clock of {what}, so that the camera's own GPS "
                    "positions fit the log"
                )
                return found_s
        elif miss_m is not None and not (is_near or fit):
            doubt = (
                f"the GPS positions of {what} are {miss_m:.0f} m from the log's at the same times"
            )
            if not is_given:
                raise InputError(
                    f"{doubt}, and no offset of the clock mends that. If it is the right log, "
                    "give --clock-offset-s"
                )
            self.notes.append(doubt)
        if not self._covers(moments, usual_s):
            raise InputError(self._how_far_apart(what, moments))
        return usual_s

    def _covers(self, moments: Sequence[Moment], offset_s: float) -> bool:
        start, end = self._fixes[0].stamp, self._fixes[-1].stamp
        return any(start - 1 <= moment.stamp + offset_s <= end + 1e-3 for moment in moments)

    def _how_far_apart(self, what: str, moments: Sequence[Moment]) -> str:
        (start, (latitude, longitude, _), _), end = self._fixes[0], self._fixes[-1].stamp
        stamps = np.array([moment.stamp for moment in moments])
        first, last = float(stamps.min()), float(stamps.max())
        least, most = start - first, end - last
        if least > most:  # The pictures outlast the log.
            least, most = start - last, end - first
        advice = (
            f"To put {what} within the log, --clock-offset-s must be from {least:.0f} to {most:.0f}"
        )
        if any(moment.place for moment in moments):
            advice = f"The GPS positions of {what} do not fit its path at any time. {advice}"
        return (
            f"the log starts at {latitude:.7f}, {longitude:.7f} and runs from {iso_time(start)} to "
            f"{iso_time(end)}; the camera's clock runs from {iso_time(max(first, 0))[:19]} to "
            f"{iso_time(max(last, 0))[:19]}. {advice}"
        )

"""A video, with the poses in its subtitles."""

import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.files import read_text, version_of
from defect_perception.geometry import rotations
from defect_perception.geometry.poses import CameraPose, Fix, GimbalAttitude, PoseHistory
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pipeline.pipeline import VideoFrame
from defect_perception.settings import Settings
from defect_perception.sources.heights import Flights, Level, Visit
from defect_perception.sources.photo_lens import equivalent_camera
from defect_perception.sources.source import Event, Moment, Skipped, Source, period_of
from defect_perception.sources.subtitles import Cue, Subtitles, read_subtitles, split_cues
from defect_perception.sources.video_file import Lost, VideoFile

_MOST_SUBTITLES_MB = 100
_NEAR_CUE_S = 1.5
_EPOCH = 1000.0  # Added to a video's time for PoseHistory, which takes 0 for no time.


class Video:
    def __init__(
        self, path: Path, name: str, flights: Flights, settings: Settings, usual_mm: float
    ) -> None:
        """`usual_mm` is the lens of the card's photos, for subtitles that name none."""
        self._file, self._name, self._settings = VideoFile(path), name, settings
        self._notes: list[str] = []
        self._sidecar = _sidecar_of(path)
        self._subtitles = subtitles = self._read_subtitles()
        self._lens_mm = subtitles.equivalent_mm or usual_mm * subtitles.has_angles
        self._start = subtitles.start or self._file.created
        self._step_s = subtitles.start_step_s if subtitles.start else 1.0
        # One in each second is enough to tell its flight, and its clock's offset.
        self._sample = list({int(cue.time): cue for cue in reversed(subtitles.cues)}.values())[::-1]
        visits = [
            Visit(subtitles.start and subtitles.start + cue.time, cue.place, cue.heights)
            for cue in self._sample
        ]
        self._level = flights.add(visits)[0] if visits else Level()

    def source(self) -> Source:
        file, start = self._file, self._start or 0.0
        moments = [Moment(start + cue.time, self._step_s, cue.place) for cue in self._sample]
        if self._start and not moments:
            seconds = range(min(math.ceil(file.length_s), 100_000) + 1)
            moments = [Moment(start + second, self._step_s, None) for second in seconds]
        what = "{}, a {}x{} video of {:.0f} s".format(self._name, *file.size, file.length_s)
        if obstacle := self._obstacle():
            plan = f"inspected, but it gives no poses ({obstacle})"
        else:
            origin = self._sidecar.name if self._sidecar else "the subtitles inside it"
            plan = f"inspected, and placed by {origin}"
            if not (self._lens_mm or self._settings.calibration_file):
                plan = f"inspected, but {Obstacle(Reason.NO_VIDEO_LENS)}"
        return Source(
            [file.path, *filter(None, [self._sidecar])],
            file.frame_count or None,
            self._events(),
            self._notes,
            contents=[f"{what}{period_of([self._start])}: {plan}"],
            moments={self._name: moments},
        )

    def _read_subtitles(self) -> Subtitles:
        if self._sidecar:
            try:
                text = read_text(self._sidecar, _MOST_SUBTITLES_MB, errors="replace")
            except InputError as error:
                self._notes.append(str(error))
            else:
                subtitles = read_subtitles(split_cues(text))
                if subtitles.cues or not self._file.has_subtitles:
                    return subtitles
        if self._file.has_subtitles:
            self._sidecar = None
        return read_subtitles(self._file.cues() if self._file.has_subtitles else ())

    def _obstacle(self) -> Obstacle | None:
        subtitles = self._subtitles
        if not subtitles.cues:
            has_any = self._sidecar or self._file.has_subtitles
            return Obstacle(Reason.NO_FIX_IN_SUBTITLES if has_any else Reason.NO_SUBTITLES)
        if not subtitles.has_angles:
            return Obstacle(Reason.NO_ANGLES_IN_SUBTITLES)
        if subtitles.are_angles_zero:
            return Obstacle(Reason.ZERO_GIMBAL)
        if not any(self._level.height_of(cue.heights) for cue in self._sample):
            return Obstacle(Reason.NO_HEIGHT_IN_SUBTITLES)
        return None

    def _events(self) -> Iterator[Event]:
        try:
            yield from self._frames()
        except (InputError, OSError) as error:  # The card may have been pulled out since.
            yield Skipped(self._name, str(error))
        self._notes += [f"{self._name} {text}" for text in self._file.notes]

    def _frames(self) -> Iterator[Event]:
        cues = self._subtitles.smoothed() if self._subtitles.cues else []
        times, version = [cue.time for cue in cues], version_of(self._file.path)
        poses = self._obstacle() or self._history(cues)
        level, rounding_m = self._level, self._subtitles.rounding_m if cues else 0.0
        for each in self._file.frames():
            if isinstance(each, Lost):
                yield Skipped(f"{self._name}#{each.number}", each.reason, None, not each.is_brief)
                continue
            cue = cues[max(bisect(times, each.time + 1e-3) - 1, 0)] if cues else None
            stamp, place, datum = (self._start or 0.0) + each.time, None, "unknown"
            if cue and abs(cue.time - each.time) < _NEAR_CUE_S:
                height, datum = level.height_of(cue.heights) or (0.0, datum)
                place = cue.place._replace(height=height)
            pose = poses if isinstance(poses, Obstacle) else poses.at(_EPOCH + each.time)
            if each.picture.quarter_turns:
                pose = Obstacle(Reason.TURNED)
            if isinstance(pose, CameraPose):
                pose = replace(pose, position_sigma_m=math.hypot(pose.position_sigma_m, rounding_m))
                pose = level.widened(pose, self._settings.gps_error_m)
            elif place:
                yield Fix(stamp, place)
            lens_mm = cue.equivalent_mm if cue and cue.equivalent_mm > 0 else self._lens_mm
            yield VideoFrame(
                each.picture,
                f"{self._name}#{each.number}",
                stamp,
                stamp_is_utc=False,
                version=version,
                camera=equivalent_camera(each.picture.size, lens_mm),
                pose=pose,
                datum=datum,
                takeoff_height=level.takeoff_height if datum == level.datum else None,
                stamp_step_s=self._step_s,
                is_turned=bool(each.picture.quarter_turns),
                place=place,
            )

    def _history(self, cues: list[Cue]) -> PoseHistory:
        # Like a photo's tags, subtitles give the camera's own pose, whatever the mount.
        sigma = math.hypot(self._settings.gps_error_m, self._subtitles.rounding_m)
        poses = PoseHistory(Settings(camera_mount="gimbal", gps_error_m=min(sigma, 100)), len(cues))
        for cue in cues:
            stamp = _EPOCH + cue.time
            if height := self._level.height_of(cue.heights):
                sigma_m = sigma, 2 * self._settings.gps_error_m
                poses.add(Fix(stamp, cue.place._replace(height=height[0]), sigma_m))
            if math.isfinite(cue.yaw + cue.pitch):
                roll = 0.0 if math.isnan(cue.roll) else cue.roll
                turn = rotations.from_aviation_angles(roll, cue.pitch, cue.yaw)
                poses.add(GimbalAttitude(stamp, rotations.to_quaternion(turn)))
        return poses


def _sidecar_of(video: Path) -> Path | None:
    beside = (video.with_suffix(suffix) for suffix in (".SRT", ".srt", ".Srt"))
    return next((path for path in beside if path.is_file()), None)

"""`inspect --poses`: tells what kind of log a path is. Its readers are slow to import."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from defect_perception.errors import InputError, SettingError
from defect_perception.geometry.poses import GimbalAttitude
from defect_perception.settings import InspectSettings
from defect_perception.sources.inputs import is_bag
from defect_perception.sources.log_timing import LogTiming
from defect_perception.sources.pose_log import PoseLog
from defect_perception.sources.pose_table import read_pose_table
from defect_perception.sources.rtk import read_marks
from defect_perception.sources.source import Skipped, Source, period_of
from defect_perception.tables import WORKBOOK_SUFFIXES

_NO_GIMBAL = "the log has no gimbal, so the camera was taken as fixed, at the mount's angles"


def with_poses(
    source: Source, pictures: Path, path: Path, topics: Mapping[str, str], settings: InspectSettings
) -> Source:
    if is_bag(pictures):
        raise SettingError("--poses is for photos and videos; a bag brings its own")
    if not path.exists():
        raise InputError(f"{path} does not exist")
    log = read_log(path, topics, settings)
    is_given = "clock_offset_s" in settings.model_fields_set
    timing = LogTiming(log.fixes, settings.clock_offset_s if is_given else None)
    offsets = timing.offsets(source.moments)
    is_fixed = log.has_angles and not log.has_gimbal
    given = "poses" if log.has_angles else "positions"
    span = period_of([log.fixes[0].stamp, log.fixes[-1].stamp])
    return source._replace(
        files=[*source.files, *(sorted(path.glob("*")) or [path])],
        events=log.posed(source.events, offsets, source.moments),
        notes=[*source.notes, *timing.notes, *[_NO_GIMBAL] * is_fixed],
        contents=[
            *source.contents,
            f"{path.name}, a log of {len(log.fixes)} {given}{span}: used in place of the {given} "
            "in tags and subtitles",
        ],
    )


def read_log(path: Path, topics: Mapping[str, str], settings: InspectSettings) -> PoseLog:
    own: dict[str, object] = {"gimbal_frame": "earth"}
    suffix, datum, is_utc = path.suffix.lower(), "ellipsoid", True
    readings: Iterable[object]
    damage: list[Skipped] = []

    def on_damage(reason: str) -> None:
        damage.append(Skipped(path.name, reason, is_a_photo=False))

    if is_bag(path):
        from defect_perception.sources.bags import bag_source

        own, datum = {}, str(settings.fix_datum)
        readings = bag_source(path, topics, with_frames=False).events
    elif suffix == ".tlog":
        from defect_perception.autopilot.tlog import read_tlog

        readings = read_tlog(path, on_damage)
    elif suffix == ".ulg":
        from defect_perception.autopilot.ulog import read_ulog

        readings = read_ulog(path, on_damage)
    elif suffix in (".bin", ".log"):
        from defect_perception.autopilot.dataflash import read_dataflash

        readings = read_dataflash(path, on_damage)
    elif suffix == ".mrk":
        readings = read_marks(path).values()
    elif suffix in (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES):
        readings, datum, is_utc = read_pose_table(path)
        if any(isinstance(each, GimbalAttitude) for each in readings):  # It lacks the airframe's.
            own["lever_arm_m"] = 0.0, 0.0, 0.0
    else:
        raise InputError(f"{path} is not a .csv, .tlog, .ulg, .bin or .MRK, nor a bag")
    log = PoseLog(readings, settings.model_copy(update=own), datum, is_utc)
    log.damage += damage
    return log

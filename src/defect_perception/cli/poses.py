"""`inspect --poses`: tells what kind of log a path is."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from defect_perception.errors import InputError, SettingError
from defect_perception.geometry.poses import GimbalAttitude
from defect_perception.pipeline.pipeline import Photo
from defect_perception.settings import InspectSettings
from defect_perception.sources.inputs import is_bag
from defect_perception.sources.photos import PHOTO_SUFFIXES, photo_source
from defect_perception.sources.pose_log import PoseLog
from defect_perception.sources.pose_table import read_pose_table
from defect_perception.sources.source import Source

_NO_GIMBAL = "the log has no gimbal, so the camera was taken as fixed, at the mount's angles"


def with_poses(
    source: Source, photos: Path, path: Path, topics: Mapping[str, str], settings: InspectSettings
) -> Source:
    if source.files[0].suffix.lower() not in PHOTO_SUFFIXES:
        raise SettingError("--poses is for photos; a bag brings its own, and a video has no times")
    if not path.exists():
        raise InputError(f"{path} does not exist")
    own: dict[str, object] = {"gimbal_frame": "earth"}
    readings: Iterable[object]
    # The readers of bags and tlogs are slow to import.
    if is_bag(path):
        from defect_perception.sources.bags import bag_source

        own, datum = {}, str(settings.fix_datum)
        readings = bag_source(path, topics, with_frames=False).events
    elif path.suffix.lower() == ".tlog":
        from defect_perception.autopilot.tlog import read_tlog

        readings, datum = read_tlog(path), "ellipsoid"
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        readings, datum = read_pose_table(path)
        if any(isinstance(each, GimbalAttitude) for each in readings):  # It lacks the airframe's.
            own["lever_arm_m"] = 0.0, 0.0, 0.0
    else:
        raise InputError(f"{path} is not a .csv, a .tlog or a rosbag2")
    log = PoseLog(readings, settings.model_copy(update=own), datum)
    events = photo_source(photos, settings.photo_yaw).events
    log.check_covers((e.stamp for e in events if isinstance(e, Photo)), settings.clock_offset_s)
    return source._replace(
        files=[*source.files, *(sorted(path.glob("*")) or [path])],
        events=log.posed(source.events, settings.clock_offset_s),
        notes=[*source.notes, *[_NO_GIMBAL] * (not log.has_gimbal)],
    )

"""`inspect --poses`: tells what kind of log a path is."""

from collections.abc import Mapping
from pathlib import Path

from defect_perception.errors import InputError, SettingError
from defect_perception.inspection.pipeline import Photo
from defect_perception.settings import InspectSettings
from defect_perception.sources.inputs import is_bag
from defect_perception.sources.photos import PHOTO_SUFFIXES, photo_source
from defect_perception.sources.pose_log import PoseLog
from defect_perception.sources.pose_table import read_pose_table
from defect_perception.sources.source import Source

_EARTH = {"gimbal_frame": "earth"}


def with_poses(
    source: Source, photos: Path, path: Path, topics: Mapping[str, str], settings: InspectSettings
) -> Source:
    if source.files[0].suffix.lower() not in PHOTO_SUFFIXES:
        raise SettingError("--poses is for photos; a bag brings its own, and a video has no times")
    if not path.exists():
        raise InputError(f"{path} does not exist")
    # Both of these readers are slow to import.
    if is_bag(path):
        from defect_perception.sources.bags import bag_source

        readings = bag_source(path, topics, with_frames=False).events
        log, files = PoseLog(readings, settings, settings.fix_datum), sorted(path.glob("*"))
    elif path.suffix.lower() == ".tlog":
        from defect_perception.autopilot.tlog import read_tlog

        log, files = PoseLog(read_tlog(path), settings.model_copy(update=_EARTH), "ellipsoid"), []
    else:
        rows, datum = read_pose_table(path)
        # A table holds the camera's own pose.
        log, files = PoseLog(rows, InspectSettings(gps_error_m=settings.gps_error_m), datum), []
    events = photo_source(photos, settings.photo_yaw).events
    log.check_covers((e.stamp for e in events if isinstance(e, Photo)), settings.clock_offset_s)
    posed = log.posed(source.events, settings.clock_offset_s)
    return source._replace(files=[*source.files, *(files or [path])], events=posed)

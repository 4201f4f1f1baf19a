"""Why a frame gets no positions, or a depth map no metres, and the words for each reason."""

from dataclasses import dataclass
from enum import Enum


class Reason(Enum):
    NO_STAMP = "the frame has no stamp"
    REPEATED_STAMP = "the frames repeat a stamp"
    LATE_STAMP = "the stamps lag behind the poses by over most_lag_s, so may be on another clock"

    NO_POSE_YET = "no valid {topic} yet"
    GAP_IN_POSES = "no valid {topic} near the {moment}"
    POSES_ELSEWHEN = "no valid {topic} near the {moment}: it stopped, or is on another clock"
    GPS_JUMPED = "the GPS position jumped"
    VIEWS_DISAGREE = (
        "the views disagree with the poses: check the zoom, time_offset_s and the mount"
    )
    HEADING_SETTLES = "the attitude turns while the picture stands still, as after a cold boot"
    UNREPORTED_GIMBAL = (
        "the picture has turned while the airframe did not: a gimbal's attitude is missing"
    )
    OFF_COURSE = (
        "the scene passes in another direction than the poses say: check that the attitudes are "
        "in ENU, not NED, and mount_yaw_deg"
    )
    FROZEN = "the camera repeats one picture, though the aircraft moves"

    NO_CALIBRATION = "no valid calibration: camera_info is missing or all zeros"
    OTHER_SIZE = "the calibration is for {0}x{1}, the frame is {2}x{3}"
    OFF_CENTRE = (
        "camera_info is wrong: it is for {0}x{1}, but has its centre at {2}, {3}, as if its matrix "
        "were for a binned or scaled frame"
    )
    OTHER_LENS = "calibration_file is for another lens"
    ZOOMING = "the lens is zooming"
    ZOOM_UNKNOWN = "the lens was zoomed in, and its field of view is no longer reported"

    NO_TAGS = "the photo has no tags"
    NOT_A_JPEG = "only a JPEG's tags give a pose; for other formats, use --poses"
    NO_POSE_TAGS = "the photo's tags lack a GPS position"
    NO_HEIGHT_TAGS = "the photo's tags lack a height"
    NO_ANGLE_TAGS = "the photo's tags lack the camera's angles; give a log with --poses"
    ZERO_GIMBAL = "the gimbal's angles are all 0, as some aircraft write; give a log with --poses"
    DIGITAL_ZOOM = "the photo has digital zoom, which its focal length may or may not include"
    NO_FOCAL_LENGTH = "the photo's tags give no usable focal length, or it was cropped"
    NO_TIME = "the photo has no time"
    NO_FIX = "the photo was taken without a GPS fix"
    TURNED = "the picture is tagged as turned, which its gimbal angles may or may not include"
    AMBIGUOUS_YAW = "GimbalYawDegree may count from north or from the nose; set photo_yaw"
    TWO_POSITIONS = "the photo's EXIF and XMP tags give different positions"
    IMPOSSIBLE_ANGLES = "the photo's gimbal angles are impossible"

    NO_SUBTITLES = "the video has no subtitles with flight data; give a log with --poses"
    NO_FIX_IN_SUBTITLES = "the video's subtitles have no GPS position"
    NO_HEIGHT_IN_SUBTITLES = "the video's subtitles have no height"
    NO_ANGLES_IN_SUBTITLES = "the video's subtitles have no gimbal angles; give a log with --poses"
    NO_VIDEO_LENS = "nothing gives the video's focal length; give --calibration-file"
    NO_START_TIME = "the video has no start time by which to match it with the log"
    NOT_IN_THE_LOG = "it was not taken during the log, or not along its path"
    NO_ANGLES_IN_LOG = "neither the log nor the pictures give the camera's angles"

    NO_FRAME_YET = "no frame yet"
    NO_POSES = "no poses, or no stamp"
    NOT_MOVED = "the aircraft has not moved far enough"
    ROUGH_GPS = "the GPS may have drifted by much of the baseline"
    NO_FEATURES = "the frame has no features"
    FEW_NEAR_FEATURES = "too few near features"
    FEW_FAR_FEATURES = "too few far features"
    NEAR_IS_NOT_NEARER = "what the map calls near is not nearer"
    MAP_DISAGREES = "the map disagrees with the features"


# What a text to the pilot has room for.
_FOR_THE_PILOT = {
    **dict.fromkeys((Reason.VIEWS_DISAGREE, Reason.OFF_COURSE), "views disagree"),
    Reason.HEADING_SETTLES: "heading is settling",
    Reason.UNREPORTED_GIMBAL: "no gimbal attitude",
    Reason.GPS_JUMPED: "GPS jumped",
    **dict.fromkeys((Reason.LATE_STAMP, Reason.POSES_ELSEWHEN), "no poses, or bad clock"),
    **dict.fromkeys((Reason.NO_STAMP, Reason.REPEATED_STAMP), "bad frame stamps"),
    Reason.OFF_CENTRE: "bad camera calibration",
    **dict.fromkeys((Reason.NO_CALIBRATION, Reason.OTHER_SIZE), "no camera calibration"),
}
_LACKING = {"fix": "no GPS position", "imu": "no attitude", "gimbal": "no gimbal attitude"}


@dataclass(frozen=True)
class Obstacle:
    reason: Reason
    topic: str = ""  # The one whose poses are lacking.
    moment: str = "frame's stamp"
    sizes: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.reason.value.format(*self.sizes, topic=self.topic, moment=self.moment)

    @property
    def for_the_pilot(self) -> str:
        return _FOR_THE_PILOT.get(self.reason) or _LACKING.get(self.topic, "no positions")

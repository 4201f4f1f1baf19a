"""Every setting, declared once. ROS parameters, options and the manual's table derive from here."""

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, ValidationError

from defect_perception.detections import plain_label
from defect_perception.errors import SettingError, describe_invalid, without_passwords
from defect_perception.files import read_yaml

NODE_NAME = "perception"
OFF = "off"
_MAY_BE_OFF = ("depth", "crew_model", "zoom", "reader", "gpu_frame", "match_photos")
_RECTIFIED_TOPIC = re.compile(r"[/_]rect(ified)?([/_]|$)")

Severity = Literal["critical", "serious", "minor"]  # The worst first.
_LABEL_SEVERITY = re.compile(rf"[ ,;]*(.+?) *= *({'|'.join(get_args(Severity))})")
_LabelSeverity = Annotated[str, Field(pattern=f"^{_LABEL_SEVERITY.pattern}$")]


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Settings(_Checked):
    """What the perception node and `inspect` share."""

    model: str = Field(
        default="mobile-yolo", min_length=1, description="A shipped detector, or a model folder."
    )
    crew_model: str = Field(
        default=OFF,
        min_length=1,
        description="A second detector, such as small-target, that watches for missing helmets.",
    )
    zoom: Literal["on", "off"] = Field(
        default="on", description="Look closely at the hardware, and search large frames."
    )
    reader: str = Field(
        default="disc-reader",
        min_length=1,
        description="The part of zoom that reads each string disc by disc: a model, or off.",
    )
    depth: str = Field(
        default="depth-lite", min_length=1, description="A depth model, a model folder, or off."
    )
    depth_rate_hz: float = Field(
        default=4.0, gt=0, le=120, description="The most depth maps a second of a stream."
    )
    backend: Literal["auto", "tensorrt", "onnxruntime"] = Field(
        default="auto",
        description="What runs the model. auto takes TensorRT where it and a GPU are present.",
    )
    gpu_frame: str = Field(
        default=OFF,
        pattern=rf"^({OFF}|[1-9][0-9]{{2,3}}x[1-9][0-9]{{2,3}})$",
        description="A size such as 1920x1080, up to which frames are resized and cropped on the "
        "GPU; or off.",
    )
    threads: int = Field(
        default=0,
        ge=0,
        le=256,
        description="Threads for detection. 0 is one a core: up to 4 in the node, and 8 offline.",
    )

    assets: str = Field(default="", description="The towers, as a table or a file from a GIS.")
    least_disc_px: float = Field(
        default=24.0, gt=0, description="A disc of 255 mm is read only where it spans this much."
    )

    calibration_file: str = Field(
        default="", description="A ROS, OpenCV or Kalibr calibration. It replaces camera_info."
    )
    image_kind: Literal["auto", "raw", "rectified"] = Field(
        default="auto",
        description="Whether the lens's distortion is already out of the frames. auto takes it to "
        "be if their topic is named like image_rect.",
    )
    camera_mount: Literal["auto", "gimbal", "fixed"] = Field(
        default="auto",
        description="What turns the camera. auto means a gimbal from when one is heard of.",
    )
    gimbal_frame: Literal["earth", "heading"] = Field(
        default="earth",
        description="Whether the gimbal's yaw is absolute (ENU) or counts from the heading.",
    )
    mount_roll_deg: float = Field(
        default=0.0,
        ge=-180,
        le=180,
        description="The camera's roll on the body or the gimbal; right side down is positive.",
    )
    mount_pitch_deg: float = Field(
        default=0.0, ge=-180, le=180, description="Its pitch; down is positive (REP-103)."
    )
    mount_yaw_deg: float = Field(
        default=0.0, ge=-180, le=180, description="Its yaw; left is positive (REP-103)."
    )
    lever_arm_m: tuple[float, float, float] = Field(
        default=(0.0, 0.0, 0.0),
        description="From the point that `fix` describes to the camera: forward, left, up.",
    )
    time_offset_s: float = Field(
        default=0.0,
        ge=-5,
        le=5,
        description="Added to a frame's stamp to get its exposure; negative for a late stamp. "
        "0 means not measured, which widens `error_m`.",
    )
    fix_datum: Literal["ellipsoid", "takeoff", "unknown"] = Field(
        default="ellipsoid", description="What the altitude in `fix` is measured from."
    )

    most_lag_s: float = Field(
        default=2.0,
        gt=0,
        description="A frame stamped this long before the latest fix is taken to be on another "
        "clock, and gives no positions. A lone still gets five times as long.",
    )
    gps_error_m: float = Field(
        default=1.5,
        gt=0,
        le=100,
        description="Horizontal 1-sigma error of a fix with no covariance. Vertical is twice it.",
    )
    heading_error_deg: float = Field(
        default=1.5, gt=0, le=30, description="1-sigma bias of the heading, before it is estimated."
    )
    confirm_frames: int = Field(
        default=3,
        ge=1,
        le=1000,
        description="Frames of a stream that must show a defect before it is alerted.",
    )
    crew_repeat_s: float = Field(
        default=60.0, ge=0, description="The time before a missing helmet is alerted again."
    )
    severities: list[_LabelSeverity] = Field(
        default=[
            "broken_insulator=critical",
            "no_helmet=critical",
            "flashover=serious",
            "foreign_object=serious",
            "bird_nest=minor",
        ],
        min_length=1,
        description="Each is label=critical, serious or minor. Others keep their default, or are "
        "serious.",
    )

    @property
    def largest_on_gpu(self) -> tuple[int, int] | None:
        width, _, height = self.gpu_frame.partition("x")
        return (int(width), int(height)) if height else None

    @property
    def is_rectified(self) -> bool:
        return self.image_kind == "rectified"

    def for_camera_topic(self: "_SharedT", topic: str) -> "_SharedT":
        """ROS's convention is image_rect, image_rect_color and the like."""
        if self.image_kind == "auto" and _RECTIFIED_TOPIC.search(topic):
            return self.model_copy(update={"image_kind": "rectified"})
        return self

    def severity_of(self, label: str) -> str:
        entries = ",".join([*Settings.model_fields["severities"].default, *self.severities])
        given = {plain_label(name): level for name, level in _LABEL_SEVERITY.findall(entries)}
        return given.get(plain_label(label), "serious")


_SharedT = TypeVar("_SharedT", bound=Settings)


class InspectSettings(Settings):
    photo_yaw: Literal["auto", "north", "nose"] = Field(
        default="auto",
        description="What GimbalYawDegree in a DJI photo counts from. auto goes by the camera.",
    )
    match_photos: Literal["on", "off"] = Field(
        default="on", description="Refine the poses of photos by matching those near each other."
    )
    clock_offset_s: float = Field(
        default=0.0,
        ge=-2e9,
        le=2e9,
        description="With --poses: added to the camera's time to get the log's; -7200 for a clock "
        "at UTC+2. If it is not given, it is found from the camera's own GPS positions.",
    )


class NodeSettings(Settings):
    stream: Annotated[str, PlainSerializer(without_passwords)] = Field(
        default="",
        pattern=r"^(rtsps?://\S+)?$",
        repr=False,
        description="A camera's rtsp:// address, which replaces the image topics.",
    )
    image_transport: Literal["both", "raw", "compressed"] = Field(
        default="both",
        description="Which image topics to take. With both, a driver may compress for nothing.",
    )
    image_reliability: Literal["best_effort", "reliable"] = Field(
        default="best_effort",
        description="QoS of the image topics. reliable needs a reliable publisher.",
    )
    zoom_share: float = Field(
        default=0.7, gt=0, le=1, description="The most of the time that zoom may take."
    )
    record_dir: str = Field(
        default="~/inspections",
        min_length=1,
        description="Each inspection gets a folder in here, below the node's namespace.",
    )
    resume_within_s: float = Field(
        default=1800.0,
        ge=0,
        description="After a crash or a battery swap, the inspection carries on within this time.",
    )


class MavlinkSettings(_Checked):
    url: str = Field(
        default="udpin:127.0.0.1:14540",
        description="A pymavlink address: udpin, udpout, tcp, or a serial port with its baud rate. "
        "Beside MAVROS, the default port is 14556.",
    )
    beside_mavros: bool = Field(
        default=False,
        description="MAVROS owns the link: be component 192, and publish neither `fix` nor `imu`.",
    )
    system_id: int = Field(
        default=0, ge=0, le=255, description="The aircraft's id; 0 takes the first one heard."
    )
    text_bytes_per_s: float = Field(
        default=120.0,
        ge=10,
        le=100_000,
        description="The budget for texts to the pilot. One takes up to 62 bytes.",
    )
    gimbal_yaw: Literal["auto", "north", "heading", "body"] = Field(
        default="auto",
        description="What the gimbal's yaw counts from; with body, its roll and pitch too. auto "
        "goes by its flags and the autopilot's parameters.",
    )
    gimbal_id: int = Field(
        default=0,
        ge=0,
        le=255,
        description="The camera's gimbal: 1 or 2 on the autopilot, or its component id. 0 takes "
        "the lowest.",
    )
    camera_id: int = Field(
        default=0,
        ge=0,
        le=255,
        description="The component id of a MAVLink camera. 0 takes the lowest.",
    )
    closer_look: bool = Field(
        default=False,
        description="Commands the aircraft: pause at a defect, take a photo and resume.",
    )
    settle_s: float = Field(
        default=3.0, ge=0, le=30, description="In a closer look, the least time to aim and focus."
    )
    look_limit_s: float = Field(
        default=30.0, ge=5, le=300, description="The most time for closer looks at one tower."
    )


SettingsT = TypeVar("SettingsT", bound=BaseModel)


def parse_settings(kind: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
    # YAML, and so ROS, reads a bare off as false, and on as true.
    values = {n: OFF if v is False and n in _MAY_BE_OFF else v for n, v in values.items()}
    values |= {name: "on" for name in ("zoom", "match_photos") if values.get(name) is True}
    for name, value in values.items():
        if name not in kind.model_fields:
            close = difflib.get_close_matches(str(name), kind.model_fields, n=1)
            hint = f"; did you mean '{close[0]}'?" if close else ""
            raise SettingError(f"unknown parameter '{name}'{hint}")
        if isinstance(value, bool) and kind.model_fields[name].annotation is not bool:
            raise SettingError(f"bad parameter {name}: it cannot be true or false")
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise SettingError(f"bad parameter {describe_invalid(error)}") from error


def read_parameter_file(path: Path) -> dict[str, Any]:
    """The perception node's values in a ROS parameter file."""
    sections = read_yaml(path)
    values: dict[str, Any] = {}
    with suppress(AttributeError, KeyError, TypeError):
        ours = {
            n: x for n, x in sections.items() if str(n).split("/")[-1] in (NODE_NAME, "*", "**")
        }
        if len([name for name in ours if "*" not in name]) > 1:
            raise SettingError(f"{path} is for several aircraft ({', '.join(ours)}); keep one")
        if stray := [
            key for section in ours.values() for key in section if key != "ros__parameters"
        ]:
            raise SettingError(f"in {path}, {stray[0]} must be indented under ros__parameters")
        for name, section in ours.items():
            own = section["ros__parameters"]
            # ROS takes the later section, but the other if any parameter is on the command line.
            if name == "/**" and (both := [n for n in own if values.get(n, own[n]) != own[n]]):
                raise SettingError(
                    f"{path} gives {both[0]} two values, and which of them the node takes depends "
                    "on how it is started; move /** to the top, or keep one"
                )
            values |= own
    if not values:
        raise SettingError(f"{path} has no '/**/{NODE_NAME}: ros__parameters:' section")
    return without_ros_parameters(values)


def without_ros_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the parameters that ROS itself gives every node."""
    built_in = ("use_sim_time", "start_type_description_service")
    return {name: value for name, value in values.items() if name not in built_in}

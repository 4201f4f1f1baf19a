"""Every setting, declared once. ROS parameters, options and the manual's table derive from here."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from defect_perception.errors import SettingError, describe_invalid

NODE_NAME = "perception"


class Settings(BaseModel):
    """What the node and `inspect` share."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str = Field(
        default="mobile-yolo", min_length=1, description="A shipped detector, or a model folder."
    )
    backend: Literal["auto", "tensorrt", "onnxruntime"] = Field(
        default="auto",
        description="What runs the model. auto takes TensorRT where it and a GPU are present.",
    )
    threads: int = Field(
        default=0, ge=0, le=256, description="ONNX Runtime's threads; 0 is one a core, up to 4."
    )

    camera_mount: Literal["auto", "gimbal", "fixed"] = Field(
        default="auto",
        description="What turns the camera. auto means a gimbal from its first message on.",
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
        description="Added to a frame's stamp to get its exposure; negative for a late stamp.",
    )
    fix_datum: Literal["ellipsoid", "takeoff", "unknown"] = Field(
        default="ellipsoid", description="What the altitude in `fix` is measured from."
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


class InspectSettings(Settings):
    photo_yaw: Literal["auto", "north", "nose"] = Field(
        default="auto",
        description="What GimbalYawDegree in a DJI photo counts from. auto goes by the camera.",
    )


class NodeSettings(Settings):
    image_reliability: Literal["best_effort", "reliable"] = Field(
        default="best_effort",
        description="QoS of the image topics. reliable needs a reliable publisher.",
    )


SettingsT = TypeVar("SettingsT", bound=BaseModel)


def parse_settings(kind: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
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
    try:
        sections = yaml.safe_load(path.read_bytes())
        ours = [
            section["ros__parameters"]
            for name, section in sections.items()
            if str(name).split("/")[-1] in (NODE_NAME, "*", "**")
        ]
        values = {name: value for section in ours for name, value in section.items()}
    except (OSError, yaml.YAMLError) as error:
        raise SettingError(f"cannot read {path}: {error}") from error
    except (AttributeError, KeyError, TypeError):
        values = {}
    if not values:
        raise SettingError(f"{path} has no '/**/{NODE_NAME}: ros__parameters:' section")
    return without_ros_parameters(values)


def without_ros_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the parameters that ROS itself gives every node."""
    built_in = ("use_sim_time", "start_type_description_service")
    return {name: value for name, value in values.items() if name not in built_in}

"""Writes a rosbag2 with the node's input topics, in MCAP."""

from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from defect_perception.geometry.camera import Camera
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude
from defect_perception.sources.messages import IMAGES, READINGS, camera_info_fields

_TYPES = IMAGES | {topic: kind for topic, (kind, _) in READINGS.items()}
_METADATA_VERSION: Final = 8  # Humble cannot read the QoS profiles of version 9.
_DIAGONAL_KNOWN, _SERVICE_GPS = 2, 1


class BagWriter:
    """`recorded` is when a message reached the recorder. Write them in that order."""

    def __init__(self, path: Path) -> None:
        self._store = get_typestore(Stores.ROS2_JAZZY)
        self._writer = Writer(path, version=_METADATA_VERSION, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._connections: dict[str, Connection] = {}

    def close(self) -> None:
        self._writer.close()

    def write_frame(self, recorded: float, stamp: float, jpeg: bytes, camera: Camera) -> None:
        header = self._header(stamp, "camera_optical")
        self._write(
            "camera_info",
            recorded,
            header=header,
            **camera_info_fields(camera),
            binning_x=0,
            binning_y=0,
            roi=self._new("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False),
        )
        data = np.frombuffer(jpeg, np.uint8)
        self._write("image/compressed", recorded, header=header, format="jpeg", data=data)

    def write_reading(self, recorded: float, reading: Fix | BodyAttitude | GimbalAttitude) -> None:
        header = self._header(reading.stamp, "base_link")
        if isinstance(reading, Fix):
            sigma, sigma_up = reading.sigma_m or (0.0, 0.0)
            self._write(
                "fix",
                recorded,
                header=header,
                status=self._new("sensor_msgs/msg/NavSatStatus", 0, _SERVICE_GPS),
                latitude=reading.place.latitude,
                longitude=reading.place.longitude,
                altitude=reading.place.height,
                position_covariance=np.diag([sigma**2, sigma**2, sigma_up**2]).ravel(),
                position_covariance_type=_DIAGONAL_KNOWN if reading.sigma_m else 0,
            )
            return
        turn = self._new("geometry_msgs/msg/Quaternion", *reading.xyzw.tolist())
        if isinstance(reading, GimbalAttitude):
            self._write("gimbal", recorded, header=header, quaternion=turn)
            return
        zero = self._new("geometry_msgs/msg/Vector3", 0.0, 0.0, 0.0)
        not_measured = np.array([-1.0, *[0.0] * 8])
        self._write(
            "imu",
            recorded,
            header=header,
            orientation=turn,
            orientation_covariance=np.zeros(9),
            angular_velocity=zero,
            angular_velocity_covariance=not_measured,
            linear_acceleration=zero,
            linear_acceleration_covariance=not_measured,
        )

    def _new(self, kind: str, *values: Any, **fields: Any) -> Any:
        return self._store.types[kind](*values, **fields)

    def _header(self, stamp: float, frame_id: str) -> Any:
        time = self._new("builtin_interfaces/msg/Time", *divmod(round(stamp * 1e9), 10**9))
        return self._new("std_msgs/msg/Header", time, frame_id)

    def _write(self, topic: str, recorded: float, **fields: Any) -> None:
        kind = _TYPES[topic]
        if topic not in self._connections:
            connection = self._writer.add_connection(f"/{topic}", kind, typestore=self._store)
            self._connections[topic] = connection
        data = self._store.serialize_cdr(self._new(kind, **fields), kind)
        self._writer.write(self._connections[topic], round(recorded * 1e9), data)

"""The map for RViz: labelled defects with their uncertainty, the aircraft and its path."""

import math
import time
from collections.abc import Sequence
from itertools import islice

import numpy as np
from geometry_msgs.msg import TransformStamped, Vector3
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import ColorRGBA, Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from defect_perception.arrays import Floats
from defect_perception.geometry import rotations
from defect_perception.geometry.fusion import error_radii
from defect_perception.geometry.geodesy import WORLD_FRAME, WorldFrame
from defect_perception.inspection.alert import Alert
from defect_perception.nodes.messages import point_message, quaternion_message
from defect_perception.nodes.topics import LATCHED_QOS, frame_name
from defect_perception.pipeline.pipeline import Pipeline

_COLOURS = {"critical": (0.95, 0.15, 0.15), "serious": (1.0, 0.55, 0.0), "minor": (0.95, 0.9, 0.2)}
_AIRCRAFT_COLOUR = (0.3, 0.65, 1.0)
_WHOLE_MAP_EVERY_S = 10.0  # For a station whose link came back without our noticing.
_WHOLE_MAP_BYTES_PER_S, _BYTES_PER_DEFECT = 15_000, 1000
_MOST_PATH_POINTS = 500
_MOST_AT_ONCE = 100  # Defects. Frames and poses wait while a message is made.
# Deep enough that a slow link can finish the whole map before later messages replace it.
_MARKERS_QOS = QoSProfile(depth=25, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class MarkerPublisher:
    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self._node, self._pipeline = node, pipeline
        self._frame = frame_name(node, WORLD_FRAME)
        self._markers = node.create_publisher(MarkerArray, "markers", _MARKERS_QOS)
        self._tf = node.create_publisher(TFMessage, "/tf", 10)
        self._tf_static = node.create_publisher(TFMessage, "/tf_static", LATCHED_QOS)
        self._anchored: WorldFrame | None = None
        self._subscribers = 0
        self._whole_map_due = 0.0
        self._drawn: dict[str, tuple[Alert, list[Marker]]] = {}
        self._sent: set[Alert] = set()

    def publish(self, located: dict[str, Alert]) -> None:
        """Sends what changed; and everything to a newcomer, and now and then."""
        world = self._pipeline.snapshot().world
        if world is None:
            return
        if world is not self._anchored:
            self._anchored = world
            self._tf_static.publish(self._transform("earth", self._frame, *world.in_ecef))
        aircraft = self._aircraft(world)
        if aircraft and self._tf.get_subscription_count():
            child = frame_name(self._node, "inspection_aircraft")
            self._tf.publish(self._transform(self._frame, child, *aircraft))

        known, self._subscribers = self._subscribers, self._markers.get_subscription_count()
        if not self._subscribers:
            return
        markers = []
        is_new = self._subscribers > known
        if is_new or time.monotonic() >= self._whole_map_due:
            takes_s = len(located) * _BYTES_PER_DEFECT / _WHOLE_MAP_BYTES_PER_S
            self._whole_map_due = time.monotonic() + max(_WHOLE_MAP_EVERY_S, takes_s)
            self._sent = set()
            if is_new or len(located) <= _MOST_AT_ONCE:  # A larger map would flicker.
                markers.append(Marker(header=self._header(), action=Marker.DELETEALL))
            markers += self._path(world)
        markers += self._changes(located)
        if aircraft:
            arrow = self._marker(
                "aircraft", 0, Marker.ARROW, aircraft[0], (2.5, 0.5, 0.5), _AIRCRAFT_COLOUR
            )
            arrow.pose.orientation = quaternion_message(rotations.to_quaternion(aircraft[1]))
            markers.append(arrow)
        self._markers.publish(MarkerArray(markers=markers))

    def _changes(self, located: dict[str, Alert]) -> list[Marker]:
        markers = [
            Marker(header=old.header, ns=old.ns, id=old.id, action=Marker.DELETE)
            for name in self._drawn.keys() - located.keys()
            for old in self._drawn.pop(name)[1]
        ]
        self._sent &= set(located.values())
        unsent = (alert for alert in reversed(located.values()) if alert not in self._sent)
        for alert in islice(unsent, _MOST_AT_ONCE):
            if alert.id not in self._drawn or self._drawn[alert.id][0] is not alert:
                self._drawn[alert.id] = alert, self._defect(alert)
            markers += self._drawn[alert.id][1]
            self._sent.add(alert)
        return markers

    def _aircraft(self, world: WorldFrame) -> tuple[Floats, Floats] | None:
        place, turn = self._pipeline.aircraft
        return (world.position_of(place), world.axes_at(place) @ turn) if place else None

    def _path(self, world: WorldFrame) -> list[Marker]:
        path = self._pipeline.snapshot().path
        if len(path) < 2:
            return []
        line = self._marker(
            "path", 0, Marker.LINE_STRIP, np.zeros(3), (0.15, 0, 0), _AIRCRAFT_COLOUR
        )
        places = [*path[: -1 : math.ceil(len(path) / _MOST_PATH_POINTS)], path[-1]]
        line.points = [point_message(world.position_of(place)) for place in places]
        return [line]

    def _defect(self, alert: Alert) -> list[Marker]:
        assert alert.geotag
        position, colour = alert.geotag.in_world.position, _COLOURS[alert.severity]
        error, error_up = error_radii(alert.geotag.covariance_enu)
        spot = self._marker("defects", alert.number, Marker.SPHERE, position, (0.35,) * 3, colour)
        size = 2 * error, 2 * error, 2 * error_up
        doubt = self._marker("uncertainty", alert.number, Marker.SPHERE, position, size, colour)
        doubt.color.a = 0.25
        above = position + np.array([0, 0, 0.8])
        label = self._marker(
            "labels", alert.number, Marker.TEXT_VIEW_FACING, above, (0, 0, 0.6), (1, 1, 1)
        )
        label.text = f"{alert.id} {alert.label}"
        return [spot, doubt, label]

    def _marker(
        self,
        group: str,
        number: int,
        shape: int,
        position: Floats,
        scale: Sequence[float],
        rgb: Sequence[float],
    ) -> Marker:
        marker = Marker(
            header=self._header(), ns=frame_name(self._node, group), id=number, type=shape
        )
        marker.pose.position = point_message(position)
        marker.scale.x, marker.scale.y, marker.scale.z = map(float, scale)
        marker.color = ColorRGBA(r=float(rgb[0]), g=float(rgb[1]), b=float(rgb[2]), a=1.0)
        return marker

    def _header(self) -> Header:
        # With no stamp, so that the station's clock is no matter.
        return Header(frame_id=self._frame)

    def _transform(self, parent: str, child: str, position: Floats, rotation: Floats) -> TFMessage:
        header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=parent)
        link = TransformStamped(header=header, child_frame_id=child)
        x, y, z = position.tolist()
        link.transform.translation = Vector3(x=x, y=y, z=z)
        link.transform.rotation = quaternion_message(rotations.to_quaternion(rotation))
        return TFMessage(transforms=[link])

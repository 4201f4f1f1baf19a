"""Detections and alerts as ROS messages."""

import json
import math
import threading
import time
from collections.abc import Iterable

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import Header, String
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)

from defect_perception.detections import Detections
from defect_perception.geometry.geodesy import WORLD_FRAME
from defect_perception.inspection.alert import Alert, Geotag, summary
from defect_perception.nodes.messages import fix_message, point_message
from defect_perception.nodes.topics import ALERTS_QOS, LATCHED_QOS, frame_name

_MAP_PAUSE_PER_DEFECT_S = 0.005


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._world_frame = frame_name(node, WORLD_FRAME)
        self._detections = node.create_publisher(Detection2DArray, "detections", 10)
        self._alerts = node.create_publisher(String, "alerts", ALERTS_QOS)
        self._fixes = node.create_publisher(NavSatFix, "alerts/fix", ALERTS_QOS)
        self._defects = node.create_publisher(Detection3DArray, "defects", LATCHED_QOS)
        self._lock = threading.Lock()
        self._map: dict[str, tuple[Alert, Detection3D]] = {}
        self._map_changed, self._map_due = True, 0.0

    @property
    def located(self) -> dict[str, Alert]:
        """The published alerts that are active and have a position."""
        with self._lock:
            return {name: alert for name, (alert, _) in self._map.items()}

    def publish_detections(self, header: Header, detections: Detections) -> None:
        message = Detection2DArray(header=header)
        for label, score, (x1, y1, x2, y2) in detections.rows():
            entry = Detection2D(header=header, results=[_hypothesis(label, score)])
            centre = entry.bbox.center.position
            centre.x, centre.y = (x1 + x2) / 2, (y1 + y2) / 2
            entry.bbox.size_x, entry.bbox.size_y = x2 - x1, y2 - y1
            message.detections.append(entry)
        self._detections.publish(message)

    def publish_alerts(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            feature = alert.feature()
            self._alerts.publish(String(data=json.dumps(feature)))
            self._node.get_logger().info(summary(feature))
            geotag = alert.geotag if alert.status == "active" else None
            if geotag:
                height = geotag.place.height if geotag.datum == "ellipsoid" else math.nan
                place = geotag.place._replace(height=height)
                self._fixes.publish(
                    fix_message(self._header(alert.id), place, geotag.covariance_enu)
                )
            with self._lock:
                self._map_changed = True
                if geotag:
                    entry = _defect(self._header(self._world_frame), alert, geotag)
                    self._map[alert.id] = alert.without_picture(), entry
                else:
                    self._map.pop(alert.id, None)

    def publish_map(self, is_last: bool = False) -> None:
        """Called by a timer, since the whole map is too much to send for each alert."""
        if time.monotonic() < self._map_due and not is_last:
            return
        with self._lock:
            changed, self._map_changed = self._map_changed, False
            defects = [entry for _, entry in self._map.values()] if changed else []
        if changed:
            self._map_due = time.monotonic() + len(defects) * _MAP_PAUSE_PER_DEFECT_S
            header = self._header(self._world_frame)
            self._defects.publish(Detection3DArray(header=header, detections=defects))

    def _header(self, frame_id: str) -> Header:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id=frame_id)


def _hypothesis(label: str, score: float) -> ObjectHypothesisWithPose:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = label, score
    return result


def _defect(header: Header, alert: Alert, geotag: Geotag) -> Detection3D:
    result = _hypothesis(alert.label, alert.score)
    result.pose.pose.position = point_message(geotag.in_world.position)
    result.pose.covariance = np.pad(geotag.in_world.covariance, (0, 3)).ravel()
    entry = Detection3D(header=header, id=alert.id, results=[result])
    entry.bbox.center = result.pose.pose
    entry.bbox.size.x = entry.bbox.size.y = entry.bbox.size.z = geotag.size_m
    return entry

"""Detections and alerts as ROS messages."""

import json
import math
import threading
from collections.abc import Iterable

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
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

ALERTS_QOS = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
MAP_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._detections = node.create_publisher(Detection2DArray, "detections", 10)
        self._alerts = node.create_publisher(String, "alerts", ALERTS_QOS)
        self._fixes = node.create_publisher(NavSatFix, "alerts/fix", ALERTS_QOS)
        self._defects = node.create_publisher(Detection3DArray, "defects", MAP_QOS)
        self._lock = threading.Lock()
        self._map: dict[str, Detection3D] = {}
        self._map_changed = True

    def publish_detections(self, header: Header, detections: Detections) -> None:
        message = Detection2DArray(header=header)
        for label, score, (x1, y1, x2, y2) in detections.rows():
            entry = Detection2D(header=header, results=[_hypothesis(label, score)])
            entry.bbox.center.position.x, entry.bbox.center.position.y = (
                (x1 + x2) / 2,
                (y1 + y2) / 2,
            )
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
                self._fixes.publish(_fix(self._header(alert.id), geotag))
            with self._lock:
                self._map_changed = True
                if geotag:
                    self._map[alert.id] = _defect(self._header(WORLD_FRAME), alert, geotag)
                else:
                    self._map.pop(alert.id, None)

    def publish_map(self) -> None:
        """Called by a timer, since the whole map is too much to send for each alert."""
        with self._lock:
            changed, self._map_changed = self._map_changed, False
            defects = list(self._map.values()) if changed else []
        if changed:
            header = self._header(WORLD_FRAME)
            self._defects.publish(Detection3DArray(header=header, detections=defects))

    def _header(self, frame_id: str) -> Header:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id=frame_id)


def _hypothesis(label: str, score: float) -> ObjectHypothesisWithPose:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = label, score
    return result


def _fix(header: Header, geotag: Geotag) -> NavSatFix:
    latitude, longitude, height = geotag.place
    fix = NavSatFix(
        header=header,
        latitude=latitude,
        longitude=longitude,
        altitude=height if geotag.datum == "ellipsoid" else math.nan,
        position_covariance=geotag.covariance_enu.ravel().tolist(),
        position_covariance_type=NavSatFix.COVARIANCE_TYPE_KNOWN,
    )
    fix.status.status = fix.status.STATUS_FIX
    return fix


def _defect(header: Header, alert: Alert, geotag: Geotag) -> Detection3D:
    result = _hypothesis(alert.label, alert.score)
    point = result.pose.pose.position
    point.x, point.y, point.z = geotag.in_world.position.tolist()
    result.pose.covariance = np.pad(geotag.in_world.covariance, (0, 3)).ravel()
    entry = Detection3D(header=header, id=alert.id, results=[result])
    entry.bbox.center = result.pose.pose
    entry.bbox.size.x = entry.bbox.size.y = entry.bbox.size.z = geotag.size_m
    return entry

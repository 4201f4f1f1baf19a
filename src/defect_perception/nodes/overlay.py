"""Publishes the overlay from a thread of the lowest priority, and only for a subscriber."""

import time

from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from defect_perception.detections import Detections
from defect_perception.frame import Picture
from defect_perception.nodes.messages import compressed_message, image_message
from defect_perception.pipeline.background import Background
from defect_perception.pipeline.overlay import draw_overlay, encode_overlay, pause_after

_Offer = tuple[Header, Picture, Detections]


class OverlayPublisher:
    def __init__(self, node: Node, components: tuple[str, ...]) -> None:
        self._components = components
        self._raw = node.create_publisher(Image, "overlay", QoSProfile(depth=1))
        self._jpeg = node.create_publisher(
            CompressedImage, "overlay/compressed", QoSProfile(depth=1)
        )
        self._background: Background[_Offer] = Background(self._work, wake_every_s=60.0)

    def offer(self, header: Header, picture: Picture, detections: Detections) -> None:
        if self._raw.get_subscription_count() or self._jpeg.get_subscription_count():
            self._background.put((header, picture, detections))

    def close(self) -> None:
        self._background.close()

    def _work(self, offer: _Offer | None) -> None:
        if offer:
            time.sleep(pause_after(self._publish(*offer)))

    def _publish(self, header: Header, picture: Picture, detections: Detections) -> int:
        """Returns the size of the JPEG, if one was sent."""
        pixels = draw_overlay(picture, detections, self._components)
        if self._raw.get_subscription_count():
            self._raw.publish(image_message(pixels, header))
        if not self._jpeg.get_subscription_count():
            return 0
        jpeg = encode_overlay(pixels)
        self._jpeg.publish(compressed_message(jpeg, header))
        return len(jpeg)

"""Where the perception node's frames come from: the image topics, or a camera's stream."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from defect_perception.frame import Frame, Pixels
from defect_perception.nodes.messages import compressed_message, time_message
from defect_perception.nodes.topics import IMAGE_TYPES, frame_name
from defect_perception.pictures import ArrayPicture, as_jpeg
from defect_perception.pipeline.drop_counter import DropCounter
from defect_perception.pipeline.duplicate_frames import DuplicateFrameFilter
from defect_perception.pipeline.mailbox import Mailbox
from defect_perception.settings import NodeSettings
from defect_perception.sources.messages import frame_from, stamp_of
from defect_perception.sources.stream import Stream

_COPY_EVERY_S = 0.09


class Arrival(NamedTuple):
    header: Header
    read: Callable[[str], Frame]  # Given its name. Only a frame that gets its turn is read.
    fix_stamp: float | None


class CameraInput:
    def __init__(
        self, node: Node, settings: NodeSettings, fix_stamp: Callable[[], float | None]
    ) -> None:
        self.arrivals: Mailbox[Arrival] = Mailbox()
        self.gaps = DropCounter()
        self._node, self._fix_stamp, self._twins = node, fix_stamp, DuplicateFrameFilter()
        self._stream, self._copied_at = None, 0.0
        if settings.stream:
            self._copies = node.create_publisher(CompressedImage, "stream/compressed", 2)
            self._stream = Stream(settings.stream, self._on_streamed)
            return
        qos = QoSProfile(depth=2, reliability=ReliabilityPolicy[settings.image_reliability.upper()])
        for topic, kind in IMAGE_TYPES.items():
            if settings.image_transport in ("both", "raw" if kind is Image else "compressed"):
                node.create_subscription(kind, topic, self._on_image, qos)

    def why_no_frames(self) -> str:
        if self._stream:
            return f"no frames: {self._stream.problem}"
        topics = [self._node.resolve_topic_name(topic) for topic in IMAGE_TYPES]
        if offered := [topic for topic in topics if self._node.count_publishers(topic)]:
            return (
                f"no frames, though {offered[0]} has a publisher: check that the camera runs, "
                "that it uses the DDS profile, and image_reliability"
            )
        return f"no frames: nothing publishes {' or '.join(topics)}"

    def close(self) -> None:
        self.arrivals.close()
        if self._stream:
            self._stream.close()

    def _take(self, header: Header, read: Callable[[str], Frame]) -> None:
        self.arrivals.put(Arrival(header, read, self._fix_stamp()))

    def _on_image(self, message: Image | CompressedImage) -> None:
        if not self._twins.is_second(isinstance(message, Image), stamp_of(message)):
            self.gaps.add(stamp_of(message))
            self._take(message.header, partial(frame_from, message))

    def _on_streamed(self, pixels: Pixels, age_s: float) -> None:
        stamp = max(self._node.get_clock().now().nanoseconds * 1e-9 - age_s, 0.0)
        header = Header(stamp=time_message(stamp), frame_id=frame_name(self._node, "camera"))
        self._take(header, partial(Frame, ArrayPicture(pixels), stamp=stamp))
        is_due = time.monotonic() - self._copied_at > _COPY_EVERY_S
        if is_due and self._copies.get_subscription_count():  # For a bag.
            self._copied_at = time.monotonic()
            self._copies.publish(compressed_message(as_jpeg(pixels), header))

"""For the ground station: unpacks the compressed overlay, which RViz cannot without a plugin."""

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image

from defect_perception.errors import InputError
from defect_perception.nodes.messages import image_message
from defect_perception.nodes.network import Network
from defect_perception.nodes.runtime import InspectionNode, run_node
from defect_perception.pictures import CompressedPicture


class OverlayDecoderNode(InspectionNode):
    def __init__(self, network: Network) -> None:
        super().__init__("overlay_decoder", network)
        self._publisher = self.create_publisher(Image, "overlay/decoded", 1)
        self.create_subscription(
            CompressedImage, "overlay/compressed", self._decode, qos_profile_sensor_data
        )

    def _decode(self, message: CompressedImage) -> None:
        try:
            picture = CompressedPicture(message.data, upright=False)
            self._publisher.publish(image_message(picture.bgr(*picture.size), message.header))
        except InputError as error:
            self.get_logger().error(f"skipped an overlay: {error}", throttle_duration_sec=60)


if __name__ == "__main__":
    run_node(OverlayDecoderNode, listens_to_anyone=True)

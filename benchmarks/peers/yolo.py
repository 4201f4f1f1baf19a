"""The peers, as their manuals would have them used. Runs in .venv-peers, and off the network."""

import json
import os
import sys
from pathlib import Path

HOME = Path(sys.prefix)
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0"}
os.environ["YOLO_CONFIG_DIR"] = str(HOME)

import numpy as np  # noqa: E402
from ultralytics import YOLO  # noqa: E402

FRAME, TILE = (384, 640), (640, 640)


def exported(size):
    """YOLO26n with five classes, on the faster of ONNX Runtime and OpenVINO. Its weights are
    random: it has no NMS, so they do not change its time, and it never has a box to draw up.
    """
    choice = HOME / f"fastest-{size[0]}.txt"
    if not choice.exists():
        from ultralytics.nn.tasks import DetectionModel

        model, weights, seconds = YOLO("yolo26n.yaml"), HOME / f"yolo26n-{size[0]}.pt", {}
        model.model = DetectionModel("yolo26n.yaml", nc=5, verbose=False)
        model.model.args = {"task": "detect"}
        model.save(weights)
        for kind in ("onnx", "openvino"):
            path = YOLO(weights).export(format=kind, imgsz=size)
            runner, frame = YOLO(path, task="detect"), np.zeros((*size, 3), np.uint8)
            runs = [runner(frame, imgsz=size)[0].speed["inference"] for _ in range(40)]
            seconds[str(path)] = np.median(runs)
        choice.write_text(min(seconds, key=seconds.get))
    return choice.read_text()


def prepare():
    print(json.dumps([Path(exported(size)).name for size in (FRAME, TILE)]))


def folder(path, out):
    """Like `inspect`, it writes a line for each frame."""
    with Path(out).open("w") as log:
        for result in YOLO(exported(FRAME), task="detect")(path, imgsz=FRAME, stream=True):
            log.write(json.dumps(result.summary()) + "\n")


def sliced(path, out):
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=exported(TILE), task="detect"
    )
    with Path(out).open("w") as log:
        for photo in sorted(Path(path).iterdir()):
            found = get_sliced_prediction(str(photo), model, *TILE, verbose=0)
            log.write(json.dumps(found.to_coco_annotations()) + "\n")


def node(*_):
    import cv2
    import rclpy
    from rclpy.qos import QoSProfile, ReliabilityPolicy
    from sensor_msgs.msg import CompressedImage, Image
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

    def pixels_of(message):
        data = np.frombuffer(message.data, np.uint8)
        if isinstance(message, CompressedImage):
            return cv2.imdecode(data, cv2.IMREAD_COLOR)
        if message.encoding == "nv12":
            return cv2.cvtColor(data.reshape(-1, message.width), cv2.COLOR_YUV2BGR_NV12)
        return data.reshape(message.height, message.width, 3)

    def answer(message):
        found = Detection2DArray(header=message.header)
        (result,) = model(pixels_of(message), imgsz=FRAME)
        for x1, y1, x2, y2, score, label in result.boxes.data.tolist():
            entry = Detection2D(results=[ObjectHypothesisWithPose()])
            entry.results[0].hypothesis.class_id = str(label)
            entry.results[0].hypothesis.score = score
            centre = entry.bbox.center.position
            centre.x, centre.y = (x1 + x2) / 2, (y1 + y2) / 2
            entry.bbox.size_x, entry.bbox.size_y = x2 - x1, y2 - y1
            found.detections.append(entry)
        publisher.publish(found)

    model = YOLO(exported(FRAME), task="detect")
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    peer = rclpy.create_node("peer")
    publisher = peer.create_publisher(Detection2DArray, "detections", 10)
    newest_only = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    peer.create_subscription(Image, "image", answer, newest_only)
    peer.create_subscription(CompressedImage, "image/compressed", answer, newest_only)
    rclpy.spin(peer)


def train(data, minutes, val, out):
    """From random weights, with its own defaults but for the batch. Writes detections.jsonl."""
    model = YOLO("yolo26n.yaml")
    folder = Path(data).parent
    model.train(
        data=data, time=float(minutes) / 60, batch=8, val=False, plots=False, project=folder
    )
    with Path(out).open("w") as log:
        for result in model(val, conf=0.001, stream=True):
            found = [
                {"label": result.names[int(label)], "score": score, "box": box}
                for *box, score, label in result.boxes.data.tolist()
            ]
            log.write(json.dumps({"source": Path(result.path).name, "detections": found}) + "\n")


if __name__ == "__main__":
    {f.__name__: f for f in (prepare, folder, sliced, node, train)}[sys.argv[1]](*sys.argv[2:])

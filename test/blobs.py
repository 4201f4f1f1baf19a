"""A network that is simple enough to reason about, and frames for it."""

import cv2
import numpy as np

from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import Model, ModelCard
from defect_perception.inference.zoom.zoom import Zoom
from defect_perception.pictures import ArrayPicture

LABELS = ("insulator", "flashover", "bird_nest")


class Blobs:
    """A real, if simple, network: blue is a string, red a flashover and green a nest. Like the
    trained ones, it is blind to what is under 7 px.
    """

    description = "blobs"

    def __init__(self):
        self.inputs, self.runs = {"image": np.zeros((1, 384, 640, 3), np.uint8)}, 0

    def run(self):
        self.runs += 1
        blue, green, red = np.moveaxis(self.inputs["image"][0] > 200, 2, 0)
        rows = [(0, 0, 1, 1, 0, 0)]
        for label, mask in enumerate((blue | red, red, green)):
            stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
            rows += [(x, y, x + w, y + h, 0.9, label) for x, y, w, h, _ in stats if min(w, h) >= 7]
        rows = np.float32(rows[::-1])[None]
        return {"boxes": rows[..., :4], "scores": rows[..., 4], "labels": rows[..., 5].astype(int)}


def zoom():
    card = ModelCard(
        architecture="blobs",
        input={"width": 640, "height": 384},
        sha256="",
        labels=LABELS,
        components=LABELS[:1],
        thresholds=dict.fromkeys(LABELS, 0.5),
    )
    return Zoom(Detector(Model("blobs", card, b""), Blobs()))


def frame(size, strings, marks, nests=()):
    pixels = np.full((*size[::-1], 3), 60, np.uint8)
    for start, end in strings:
        cv2.line(pixels, start, end, (255, 0, 0), size[0] // 50)
    half = size[0] // 240
    for points, colour, reach in ((marks, (0, 0, 255), half), (nests, (0, 255, 0), half + 6)):
        for x, y in points:
            pixels[y - reach : y + reach, x - reach : x + reach] = colour
    return ArrayPicture(pixels)


def centres(found, label):
    boxes = found.boxes[found.having([label])]
    return np.array(sorted(((boxes[:, :2] + boxes[:, 2:]) / 2).tolist()))

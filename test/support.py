"""What several test files share. Its geometry is written apart from the product's."""

import hashlib
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx.parser
from pymap3d import enu2geodetic, geodetic2enu

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("DEFECT_PERCEPTION_DATA", ROOT.parent / "shared" / "data"))
SITE = (-35.363262, 149.165237, 600.0)
SIZE, FOCAL = (640, 384), 500.0
START = 1.8e9

# A real, if simple, detector: it boxes the centre of whatever is pure red.
_SPOT_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
spot (uint8[1,384,640,3] image) => (float[1,1,4] boxes, float[1,1] scores, int32[1,1] labels)
<float[3] red = {-1, -1, 1}, float level = {150}, float one = {1},
 float half = {0.5}, float top = {0.9}, float wide = {640.5}, float tall = {384.5},
 int64[1] rows = {1}, int64[1] columns = {2}, int64[2] both = {1, 2}, int64[2] single = {1, 1},
 float[1,1,4] margin = {-10, -10, 10, 10}, int32[1,1] label = {1}>
{
    pixels = Cast<to = 1>(image)
    redness = MatMul(pixels, red)
    is_red = Greater(redness, level)
    mask = Cast<to = 1>(is_red)
    count = ReduceSum<keepdims = 0>(mask, both)
    divisor = Max(count, one)
    xs = Range(half, wide, one)
    ys = Range(half, tall, one)
    by_column = ReduceSum<keepdims = 0>(mask, rows)
    by_row = ReduceSum<keepdims = 0>(mask, columns)
    x = MatMul(by_column, xs)
    y = MatMul(by_row, ys)
    sums = Concat<axis = 0>(x, y, x, y)
    centre = Div(sums, divisor)
    boxes = Add(centre, margin)
    score = Min(count, top)
    scores = Reshape(score, single)
    labels = Identity(label)
}
"""


_NAN_DEPTH_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
nothing (uint8[1,384,640,3] image) => (float[1,384,640] depth) <float[3] less = {-1, -1, -1}>
{
    pixels = Cast<to = 1>(image)
    negative = MatMul(pixels, less)
    depth = Sqrt(negative)
}
"""


_ENDLESS_DEPTH_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
endless (uint8[1,384,640,3] image) => (float[1,384,640] depth)
<float[3] weights = {1, 1, 1}, float bright = {750}, int64 ever = {9000000000000}>
{
    pixels = Cast<to = 1>(image)
    sums = MatMul(pixels, weights)
    level = ReduceMean<keepdims = 0>(sums)
    is_white = Greater(level, bright)
    last = Loop<body = again (int64 n, bool go, float x) => (bool on, float y)
        { on = Identity(go)  y = Identity(x) }>(ever, is_white, level)
    depth = Add(sums, last)
}
"""


# Throws on a black frame, and never ends on a white one.
_FICKLE_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
fickle (uint8[1,384,640,3] image) => (float[1,1,4] boxes, float[1,1] scores, int32[1,1] labels)
<float dark = {5}, float bright = {250}, float[1,1,1,4] all = {0, 0, 9, 9}, float[1,1] none = {0},
 int32[1,1] label = {1}, int64 ever = {9000000000000}>
{
    pixels = Cast<to = 1>(image)
    level = ReduceMean<keepdims = 0>(pixels)
    is_black = Less(level, dark)
    index = Cast<to = 7>(is_black)
    boxes = Gather(all, index)
    is_white = Greater(level, bright)
    scores = Loop<body = again (int64 n, bool go, float[1,1] x) => (bool on, float[1,1] y)
        { on = Identity(go)  y = Identity(x) }>(ever, is_white, none)
    labels = Identity(label)
}
"""


def write_fickle_model(folder):
    return _write_model(
        folder, _FICKLE_GRAPH, {"labels": ["a", "b"], "thresholds": {"a": 1, "b": 1}}
    )


def write_spot_model(folder, labels=("insulator", "flashover"), **more):
    thresholds = dict.fromkeys(labels, 0.5)
    about = {"labels": labels, "components": labels[:1], "thresholds": thresholds, **more}
    return _write_model(folder, _SPOT_GRAPH, about)


def write_crew_model(folder):
    """To it, a red spot is a bare head."""
    return write_spot_model(folder, ("helmet", "no_helmet"), crew=["helmet", "no_helmet"])


def write_nan_depth_model(folder):
    return _write_model(folder, _NAN_DEPTH_GRAPH, {"kind": "depth"})


def write_endless_depth_model(folder):
    """It never ends on a white frame."""
    return _write_model(folder, _ENDLESS_DEPTH_GRAPH, {"kind": "depth"})


def _write_model(folder, text, about):
    graph = onnx.parser.parse_model(text).SerializeToString()
    card = {
        "architecture": "by hand",
        "input": {"width": 640, "height": 384},
        "sha256": hashlib.sha256(graph).hexdigest(),
    }
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(graph)
    (folder / "card.json").write_text(json.dumps(card | about))
    return folder


def spot_image(centre=None, size=SIZE):
    """Grey, with a red square whose centre is exactly `centre`, once that is rounded."""
    image = np.full((size[1], size[0], 3), 100, np.uint8)
    if centre is not None:
        x, y = map(round, centre)
        half = max(6, size[0] // 100)
        image[y - half : y + half, x - half : x + half] = (0, 0, 255)
    return image


def pixel_of(point, eye, heading_deg, down_deg=0.0):
    """Where a camera at `eye` sees `point`; both are east, north, up."""
    heading, down = math.radians(heading_deg), math.radians(down_deg)
    level = np.array([math.sin(heading), math.cos(heading), 0])
    right = np.array([math.cos(heading), -math.sin(heading), 0])
    forward = level * math.cos(down) - np.array([0, 0, math.sin(down)])
    offset = np.subtract(point, eye)
    seen = np.array([offset @ right, offset @ np.cross(forward, right)])
    return FOCAL * seen / (offset @ forward) + np.divide(SIZE, 2)


def quaternion_of(heading_deg, down_deg=0.0):
    """FLU in ENU, as x, y, z, w."""
    yaw, pitch = math.radians(90 - heading_deg) / 2, math.radians(down_deg) / 2
    sy, cy, sp, cp = math.sin(yaw), math.cos(yaw), math.sin(pitch), math.cos(pitch)
    return np.array([-sy * sp, cy * sp, sy * cp, cy * cp])


def place_of(point, site=SITE):
    return tuple(map(float, enu2geodetic(*point, *site)))


def point_of(feature, site=SITE):
    longitude, latitude, *height = feature["geometry"]["coordinates"]
    return np.array(geodetic2enu(latitude, longitude, (height or site[2:])[0], *site))


def run(*arguments, **options):
    command = [Path(sys.executable).with_name("defect-perception"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def features_in(path):
    return json.loads(path.read_text())["features"]


def lines_in(folder):
    return [json.loads(line) for line in (folder / "detections.jsonl").read_text().splitlines()]


def draw_string(pixels, centre, degrees, diameter, count, missing=()):
    """Glass discs from the side, in flat colours. Returns the centre of each."""
    along = np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]) * diameter
    aside = along[::-1] * (-1, 1)
    discs = centre + np.outer(np.arange(count) - (count - 1) / 2, 0.57 * along)

    def fill(at, outline, colour):
        """The outline gives lengths and radii."""
        half = np.array(outline)
        both = np.vstack([half, half[::-1] * (1, -1)]) @ [along, aside] + at
        cv2.fillPoly(pixels, [np.int32(16 * (both - 0.5))], colour, cv2.LINE_AA, 4)

    fill(discs[0], [(-1.6, 0.04), (0.57 * count + 1.4, 0.04)], (120, 120, 122))
    for index, at in enumerate(discs):
        fill(at, [(0.07, 0.18), (0.3, 0.17), (0.36, 0.12), (0.48, 0.11)], (150, 150, 152))
        fill(at, [(0.07, 0.09), (0.46, 0.05)], (185, 185, 187))
        if index not in missing:
            fill(at, [(-0.09, 0.42), (-0.04, 0.5), (0.05, 0.45), (0.13, 0.19)], (140, 150, 85))
            fill(at, [(-0.05, 0.48), (-0.01, 0.47)], (205, 215, 160))
    return discs

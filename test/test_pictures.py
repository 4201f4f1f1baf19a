import importlib.util
import io
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from defect_perception.errors import InputError
from defect_perception.pictures import CompressedPicture, raw_picture, resize

BGR = (200, 120, 40)
Y, U, V = 106, 175, 87  # The same colour in BT.601, limited range.
WIDTH, HEIGHT = 6, 4
ROWS = {
    "bgr8": [BGR * WIDTH] * HEIGHT,
    "rgb8": [BGR[::-1] * WIDTH] * HEIGHT,
    "bgra8": [(*BGR, 255) * WIDTH] * HEIGHT,
    "rgba8": [(*BGR[::-1], 255) * WIDTH] * HEIGHT,
    "yuv422": [(U, Y, V, Y) * 3] * HEIGHT,
    "uyvy": [(U, Y, V, Y) * 3] * HEIGHT,
    "yuv422_yuy2": [(Y, U, Y, V) * 3] * HEIGHT,
    "yuyv": [(Y, U, Y, V) * 3] * HEIGHT,
    "nv12": [(Y,) * WIDTH] * HEIGHT + [(U, V) * 3] * 2,
    "nv21": [(Y,) * WIDTH] * HEIGHT + [(V, U) * 3] * 2,
    "nv24": [(Y,) * WIDTH] * HEIGHT + [(U, V) * 3] * 2 * HEIGHT,
}


def message(encoding, rows, padding=0, **changes):
    data = np.pad(np.array(rows, np.uint8), ((0, 0), (0, padding)), constant_values=255)
    fields = {"width": WIDTH, "height": HEIGHT, "step": data.shape[1], "data": data.tobytes()}
    return SimpleNamespace(encoding=encoding, is_bigendian=0, **fields | changes)


@pytest.mark.parametrize("encoding", ROWS)
@pytest.mark.parametrize("padding", [0, 5])
def test_each_encoding_gives_the_same_colour_whatever_the_step(encoding, padding):
    padding *= encoding != "nv24"  # Its chroma rows are twice as long, so are padded otherwise.
    pixels = raw_picture(message(encoding, ROWS[encoding], padding)).bgr(WIDTH, HEIGHT)
    assert pixels.shape == (HEIGHT, WIDTH, 3)
    assert np.abs(pixels.astype(int) - BGR).max() <= 3


def test_mono8_becomes_grey():
    picture = raw_picture(message("mono8", [(77,) * WIDTH] * HEIGHT, padding=2))
    assert picture.bgr(3, 2).tolist() == [[[77] * 3] * 3] * 2


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data": b"abc"}, "short buffer: 3 bytes"),
        ({"step": 4}, "step 4, but a row needs 18"),
        ({"width": 0}, "empty"),
        ({"width": 60000, "height": 60000}, "megapixels"),
    ],
)
def test_a_bad_image_names_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        raw_picture(message("bgr8", ROWS["bgr8"], **changes))


def test_an_unknown_encoding_is_named():
    with pytest.raises(InputError, match="'sepia12'"):
        raw_picture(message("sepia12", ROWS["bgr8"]))


@pytest.mark.skipif(not importlib.util.find_spec("cv_bridge"), reason="cv_bridge is not installed")
def test_bayer_goes_through_cv_bridge():
    picture = raw_picture(message("bayer_rggb8", [(40, 120) * 3, (120, 200) * 3] * 2))
    assert tuple(picture.bgr(WIDTH, HEIGHT)[1, 2]) == BGR


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright_as_pillow_turns_it(kind, orientation):
    pixels = np.zeros((40, 80, 3), np.uint8)
    pixels[:20, :40] = 255
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    Image.fromarray(pixels).save(file, kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(file))
    photo = CompressedPicture(file.getvalue(), upright=True)
    assert photo.size == expected.size
    assert np.abs(photo.bgr(*photo.size).astype(int) - expected).mean() < 3
    if kind == "JPEG":  # A stream's frame stays as it is sent.
        frame = CompressedPicture(file.getvalue(), upright=False)
        assert np.abs(frame.bgr(*frame.size).astype(int) - pixels).mean() < 3


def test_a_cut_off_jpeg_is_refused():
    noise = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
    jpeg = cv2.imencode(".jpg", noise)[1].tobytes()
    with pytest.raises(InputError, match="cut off"):
        CompressedPicture(jpeg[: len(jpeg) // 2], upright=True).bgr(100, 100)


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1)])
def test_a_sliver_of_a_frame_can_be_resized(size):
    frame = np.full((20, 30, 3), 77, np.uint8)
    assert (resize(frame[5 : 5 + size[1], 5 : 5 + size[0]], 3, 2) == 77).all()
    assert (resize(frame, *size) == 77).all()

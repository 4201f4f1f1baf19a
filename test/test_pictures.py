import io
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from defect_perception.errors import InputError
from defect_perception.pictures import CompressedPicture, compressed_picture, raw_picture, resize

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


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_bayer_mosaic_gets_its_colours_raw_or_compressed(pattern):
    cell = np.reshape([BGR["bgr".index(colour)] for colour in pattern], (2, 2))
    picture = raw_picture(message(f"bayer_{pattern}8", np.tile(cell, (2, 3)), padding=3))
    assert tuple(picture.bgr(WIDTH, HEIGHT)[1, 2]) == BGR
    for kind, bits, scale in (("jpeg", 8, np.uint8(1)), ("png", 16, np.uint16(257))):
        data = cv2.imencode(f".{kind}", np.tile(cell, (32, 32)).astype(scale.dtype) * scale)[1]
        sent = SimpleNamespace(format=f"bayer_{pattern}{bits}; {kind} compressed ", data=data)
        assert compressed_picture(sent).bgr(8, 8)[4, 4].tolist() == pytest.approx(BGR, abs=4)


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("", BGR),
        ("jpeg", BGR),
        ("rgb8; jpeg compressed bgr8", BGR),
        ("bayer_rggb8; jpeg compressed bgr8", BGR),
        ("rgb8; jpeg compressed rgb8", BGR[::-1]),
        ("rgb8; jpeg compressed ", BGR[::-1]),
    ],
)
def test_a_compressed_frame_has_the_order_of_colours_that_its_format_gives(text, stored):
    data = cv2.imencode(".jpg", np.full((16, 16, 3), stored, np.uint8))[1]
    picture = compressed_picture(SimpleNamespace(format=text, data=data))
    assert picture.bgr(2, 2)[0, 0].tolist() == pytest.approx(BGR, abs=3)


@pytest.mark.parametrize("text", ["h264", "16UC1; compressedDepth png"])
def test_a_compressed_format_that_is_no_picture_is_named(text):
    with pytest.raises(InputError, match=text):
        compressed_picture(SimpleNamespace(format=text, data=b"1234"))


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


@pytest.mark.parametrize("option", [cv2.IMWRITE_JPEG_OPTIMIZE, cv2.IMWRITE_JPEG_PROGRESSIVE])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_cut_off_jpeg_is_refused(option, share):
    noise = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
    jpeg = cv2.imencode(".jpg", noise, [option, 1])[1].tobytes()
    with pytest.raises(InputError, match="cut off"):
        CompressedPicture(jpeg[: int(len(jpeg) * share)], upright=True).bgr(100, 100)


def test_a_jpeg_that_lacks_only_its_end_marker_is_read():
    noise = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
    jpeg = cv2.imencode(".jpg", noise)[1].tobytes()
    whole, open_ended = (CompressedPicture(x, True).bgr(200, 200) for x in (jpeg, jpeg[:-2]))
    assert (whole == open_ended).all()


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1)])
def test_a_sliver_of_a_frame_can_be_resized(size):
    frame = np.full((20, 30, 3), 77, np.uint8)
    assert (resize(frame[5 : 5 + size[1], 5 : 5 + size[0]], 3, 2) == 77).all()
    assert (resize(frame, *size) == 77).all()

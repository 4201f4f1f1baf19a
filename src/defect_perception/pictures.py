"""Decodes raw and compressed images, each only as far as the size asked for needs."""

import io
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from defect_perception.errors import InputError
from defect_perception.frame import Picture, Pixels

MAX_PIXELS = 150_000_000

# Encoding: bytes in a pixel, and OpenCV's conversion to BGR.
_PACKED = {
    "bgr8": (3, None),
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
    "mono8": (1, cv2.COLOR_GRAY2BGR),
}
_YUV_422 = {
    "yuv422": cv2.COLOR_YUV2BGR_UYVY,
    "uyvy": cv2.COLOR_YUV2BGR_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2BGR_YUY2,
    "yuyv": cv2.COLOR_YUV2BGR_YUY2,
}
_YUV_420 = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
# ROS names a mosaic by its first row, and OpenCV by its second.
_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
_NOT_A_PICTURE = re.compile(r"compresseddepth|h\.?26[45]|hevc|\bav1|vp[89]|theora|zstd")
# EXIF's orientation: whether to transpose, and then OpenCV's code for a flip.
_ORIENTATIONS: dict[object, tuple[bool, int | None]] = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}
_SMALL_BYTES = 640 * 480 * 3
_NO_PIXELS, _DROPPED = np.zeros((2, 0, 0, 3), np.uint8)
_JPEG_END = b"\xff\xd9"
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


def resize(image: Pixels, width: int, height: int) -> Pixels:
    """Resizes with little aliasing, several times faster than OpenCV's general area filter."""
    if image.shape[1::-1] == (width, height):
        return image
    if image.shape[:2] == (1, 1):
        image = image.repeat(2, axis=0)  # OpenCV 4.5 refuses a picture of one pixel.
    if image.shape[1] > 2 * width:
        image = cv2.resize(image, (2 * width, 2 * height))
    return cv2.resize(image, (width, height))


def as_jpeg(pixels: Pixels, quality: int = 95) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def grey_copy(picture: Picture, long_side: int) -> Pixels:
    width, height = (max(1, round(side * long_side / max(picture.size))) for side in picture.size)
    return cv2.cvtColor(picture.bgr(width, height), cv2.COLOR_BGR2GRAY)


@dataclass(frozen=True, eq=False)
class ArrayPicture:
    pixels: Pixels
    conversion: int | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def bgr(self, width: int, height: int) -> Pixels:
        resized = resize(self.pixels, width, height)
        return resized if self.conversion is None else cv2.cvtColor(resized, self.conversion)


@dataclass(frozen=True, eq=False)
class SemiPlanarPicture:
    """NV12 or NV21, which is resized before its colour is converted."""

    luma: Pixels
    chroma: Pixels
    conversion: int

    @property
    def size(self) -> tuple[int, int]:
        return self.luma.shape[1], self.luma.shape[0]

    def bgr(self, width: int, height: int) -> Pixels:
        across, down = (width + 1) // 2, (height + 1) // 2
        planes = resize(self.luma, 2 * across, 2 * down), resize(self.chroma, across, down)
        return resize(cv2.cvtColorTwoPlane(*planes, self.conversion), width, height)


class DecodedOnce:
    """A picture for several users. It keeps a small copy for good, and a large one until told."""

    def __init__(self, picture: Picture) -> None:
        self.size = picture.size
        self._picture = picture
        self._small = self._large = _NO_PIXELS

    @classmethod
    def of(cls, picture: Picture) -> "DecodedOnce":
        return picture if isinstance(picture, cls) else cls(picture)

    def bgr(self, width: int, height: int) -> Pixels:
        for kept in (self._small, self._large):
            if height <= kept.shape[0] and width <= kept.shape[1]:
                pixels = resize(kept, width, height)
                break
        else:
            pixels = self._picture.bgr(width, height)
            if self._large is not _DROPPED:
                self._large = pixels
        return self.keep(pixels)

    def keep(self, pixels: Pixels) -> Pixels:
        """Takes a scaled copy, if it is the best small one so far."""
        if self._small.size < pixels.size <= _SMALL_BYTES:
            self._small = pixels
        return pixels

    def drop_large(self) -> None:
        """Frames wait as evidence, and a decoded one may have 60 MB."""
        self._large = _DROPPED


class PictureHeader:
    """What a JPEG, PNG or similar file says before its pixels begin.

    Photos are turned `upright` by their EXIF tag. A stream's frames are not, since its
    calibration describes the pixels as they are sent.
    """

    def __init__(self, file: BinaryIO, upright: bool) -> None:
        try:
            self.header = Image.open(file)
            if self.header.format == "MPO":  # Its reader goes back to before the EXIF's thumbnail.
                file.seek(0)
                JpegImagePlugin.JpegImageFile(file)
        except UnidentifiedImageError as error:
            size = file.seek(0, io.SEEK_END)
            raise InputError(f"its {size} bytes are not a JPEG, PNG or other image") from error
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"the image cannot be read: {error}") from error
        self._pixels_at = file.tell()
        width, height = self.header.size
        _check_size(width, height)
        # DJI's JPEGs carry a preview, which makes them MPO.
        self.is_jpeg = self.header.format in ("JPEG", "MPO")
        self.exif, orientation = Image.Exif(), None
        # A TIFF has no such block, and both libraries turn it by themselves.
        with suppress(SyntaxError, ValueError, struct.error):  # Bad tags do not spoil the pixels.
            self.exif.load(self.header.info.get("exif", b"") if upright else b"")
            orientation = self.exif.get(ExifTags.Base.Orientation)
        self.is_transposed, self.flip = _ORIENTATIONS.get(orientation, (False, None))
        self.size = (height, width) if self.is_transposed else (width, height)


class CompressedPicture(PictureHeader):
    """The bytes of such a file."""

    def __init__(self, data: Any, upright: bool) -> None:
        super().__init__(file := io.BytesIO(data), upright)
        # JetPack's OpenCV would fill the missing part with grey, and say nothing.
        if upright and self.is_jpeg and file.getvalue().rfind(_JPEG_END, self._pixels_at) < 0:
            data = file.getvalue() + _JPEG_END
            if not _reaches_its_last_row(data):
                raise InputError("the JPEG data is cut off")
        self._data = np.frombuffer(data, np.uint8)

    def bgr(self, width: int, height: int) -> Pixels:
        flags = cv2.IMREAD_COLOR
        if self.is_jpeg:
            room = min(self.size[0] / width, self.size[1] / height)
            flags = next((f for factor, f in _JPEG_REDUCTIONS.items() if factor <= room), flags)
        pixels = cv2.imdecode(self._data, flags | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is None:
            raise InputError(f"the {self.header.format} data is damaged or cut off")
        if self.is_transposed:
            pixels = cv2.transpose(resize(pixels, height, width))
        pixels = resize(pixels, width, height)
        return pixels if self.flip is None else cv2.flip(pixels, self.flip)


@dataclass(frozen=True, eq=False)
class RecolouredPicture:
    """A compressed picture whose channels are not what its file calls them."""

    stored: CompressedPicture
    conversion: int

    @property
    def size(self) -> tuple[int, int]:
        return self.stored.size

    def bgr(self, width: int, height: int) -> Pixels:
        if self.conversion not in _BAYER.values():
            return cv2.cvtColor(self.stored.bgr(width, height), self.conversion)
        mosaic = cv2.extractChannel(self.stored.bgr(*self.size), 0)  # Scaling would blend it.
        return resize(cv2.cvtColor(mosaic, self.conversion), width, height)


def _reaches_its_last_row(jpeg: bytes) -> bool:
    """Some cameras leave out only the end marker. The decoder makes what is missing mid-grey."""
    with suppress(OSError, ValueError, SyntaxError):
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg))
        image.draft("L", (1, 1))
        # Each pass of a progressive JPEG covers all its rows.
        return "progressive" not in image.info and bool((np.asarray(image)[-1] != 128).any())
    return False


def compressed_picture(message: Any) -> Picture:
    """The picture in a sensor_msgs/CompressedImage, from rclpy or from a bag.

    image_transport's format is "ENCODING; jpeg compressed STORED". Where it leaves STORED out,
    the channels are stored as the camera gave them.
    """
    if _NOT_A_PICTURE.search(text := message.format.lower()):
        raise InputError(f"its format is '{message.format[:60]}'; only JPEG and PNG can be read")
    picture = CompressedPicture(message.data, upright=False)
    encoding, _, codec = text.partition(";")
    mosaic = _BAYER.get(encoding.strip().rstrip("0123456789"))
    if mosaic is not None and len(picture.header.getbands()) == 1:
        return RecolouredPicture(picture, mosaic)
    _, is_stated, stored = codec.partition("compressed")
    if is_stated and (stored.strip() or encoding).startswith("rgb"):
        return RecolouredPicture(picture, cv2.COLOR_RGB2BGR)
    return picture


def raw_picture(message: Any) -> Picture:
    """The picture in a sensor_msgs/Image, from rclpy or from a bag."""
    width, height, encoding = message.width, message.height, message.encoding.lower()
    _check_size(width, height)
    if encoding in _PACKED:
        depth, conversion = _PACKED[encoding]
        pixels = _rows(message, height, width * depth).reshape(height, width, depth)
        return ArrayPicture(pixels, conversion)
    if encoding in _YUV_422:
        _check_even(message, width)
        pixels = _rows(message, height, width * 2).reshape(height, width, 2)
        return ArrayPicture(cv2.cvtColor(pixels, _YUV_422[encoding]))
    if encoding in _YUV_420:
        _check_even(message, width, height)
        pixels = _rows(message, height * 3 // 2, width)
        chroma = pixels[height:].reshape(height // 2, width // 2, 2)
        return SemiPlanarPicture(pixels[:height], chroma, _YUV_420[encoding])
    if encoding.endswith("8") and encoding[:-1] in _BAYER:
        _check_even(message, width, height)
        return ArrayPicture(cv2.cvtColor(_rows(message, height, width), _BAYER[encoding[:-1]]))
    if encoding == "nv24":
        rows = _rows(message, 3 * height, message.step)
        chroma = rows[height:].reshape(height, -1)[:, : 2 * width].reshape(height, width, 2)
        # OpenCV has no 4:4:4 conversion for video's range. Keep every other U and V, as YUY2.
        _check_even(message, width)
        packed = np.dstack([_rows(message, height, width), chroma[:, ::2].reshape(height, width)])
        return ArrayPicture(cv2.cvtColor(packed, cv2.COLOR_YUV2BGR_YUY2))
    return ArrayPicture(_through_cv_bridge(message))


def _rows(message: Any, count: int, used: int) -> Pixels:
    """A view of the buffer, without the padding that `step` puts after each row."""
    step, data = message.step, np.frombuffer(message.data, np.uint8)
    if step < used:
        raise InputError(f"{_describe(message)} has step {step}, but a row needs {used} bytes")
    if len(data) < count * step:
        raise InputError(
            f"{_describe(message)} has a short buffer: {len(data)} bytes, "
            f"where step {step} needs {count * step}"
        )
    return data[: count * step].reshape(count, step)[:, :used]


def _through_cv_bridge(message: Any) -> Pixels:
    # Imported here because it is slow to load, and fails under a NumPy it was not built for.
    try:
        from cv_bridge import CvBridge

        pixels: Pixels = CvBridge().imgmsg_to_cv2(message, "bgr8")
    except (ImportError, AttributeError, SystemError, TypeError, ValueError, RuntimeError) as error:
        built_in = ", ".join([*_PACKED, *_YUV_422, *_YUV_420, "nv24", "8-bit Bayer"])
        raise InputError(
            f"cannot decode the encoding '{message.encoding}': it is not one of {built_in}, "
            f"and cv_bridge failed ({error})"
        ) from error
    return pixels


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        limit = MAX_PIXELS // 10**6
        raise InputError(f"the image is {width}x{height}: it is empty or over {limit} megapixels")


def _check_even(message: Any, *sides: int) -> None:
    if any(side % 2 for side in sides):
        raise InputError(f"{_describe(message)} has an odd size, which this encoding cannot hold")


def _describe(message: Any) -> str:
    return f"the {message.width}x{message.height} {message.encoding} image"

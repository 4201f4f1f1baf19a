"""Builds what aircraft leave on their cards: photos with any tags, videos and subtitles."""

import math
from datetime import datetime, timezone
from fractions import Fraction

import av
import numpy as np
from PIL import Image
from typer.testing import CliRunner

from defect_perception.cli.main import app
from support import FOCAL, SITE, SIZE, START, features_in, pixel_of, place_of, spot_image

DEFECT = (3.0, 14.0, 20.0)
EQUIVALENT_MM = FOCAL / 800 * math.hypot(36, 24)  # 27.04, on a 4:3 sensor that is 640 px wide.
EYES = [(-6, 0, 25), (2, 0, 25), (11, 0, 25)]


def inspected(path, model, out, *options):
    """The command's result and its alerts, without the cost of a new process."""
    command = ["inspect", path, "--out", out, "--model", model, "--zoom", "off", "--depth", "off"]
    result = CliRunner().invoke(app, list(map(str, [*command, *options])), catch_exceptions=False)
    return result, features_in(out / "alerts.geojson")


def clock(time, form="%Y:%m:%d %H:%M:%S"):
    return f"{datetime.fromtimestamp(START + time, timezone.utc):{form}}"


def heading_from(eye):
    """Towards the defect, roughly."""
    return round(math.degrees(math.atan2(DEFECT[0] - eye[0], DEFECT[1] - eye[1]))) + 7


def view_from(eye, zoom=1.0):
    """Looking 15° down."""
    middle = np.divide(SIZE, 2)
    return spot_image(middle + zoom * (pixel_of(DEFECT, eye, heading_from(eye), 15) - middle))


def attributes(prefix, **tags):
    return "<rdf:Description {}/>".format(" ".join(f'{prefix}:{n}="{x}"' for n, x in tags.items()))


def dji_xmp(eye, prefix="drone-dji", takeoff=0.0, **more):
    tags = {
        "RelativeAltitude": eye[2] - takeoff,
        "AbsoluteAltitude": SITE[2] + eye[2],
        "GimbalRollDegree": 0,
        "GimbalPitchDegree": -15,
        "GimbalYawDegree": heading_from(eye),
        "FlightYawDegree": heading_from(eye),
    }
    return attributes(prefix, **tags | more)


def write_photo(path, eye, xmp="", time=0, pixels=None, camera=("DJI", "M3E"), **more):
    """`details` and `gps` replace EXIF's tags, by their numbers."""
    exif = Image.Exif()
    exif[271], exif[272] = camera
    exif[0x8769] = {41989: round(EQUIVALENT_MM), 36867: clock(time)} | more.get("details", {})
    if eye:
        latitude, longitude, _ = place_of(eye)
        north, east = ((*divmod(x * 3600 // 60, 60), x * 3600 % 60) for x in (-latitude, longitude))
        exif[0x8825] = {1: "S", 2: north, 3: "E", 4: east} | more.get("gps", {})
    pixels = view_from(eye or EYES[0]) if pixels is None else pixels
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels[..., ::-1]).save(path, exif=exif, xmp=xmp.encode(), quality=95)
    return path


def write_video(path, frames, rate=10, cues=(), created=None):
    """`cues` go inside it, one for each frame."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        if created:
            container.metadata["creation_time"] = created
        video = container.add_stream("h264", rate, {"preset": "veryfast", "crf": "16", "g": "10"})
        video.codec_context.height, video.codec_context.width = frames[0].shape[:2]
        if cues:
            text = container.add_mux_stream("mov_text")
            text.time_base = Fraction(1, rate)
        for pixels in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24")))
        container.mux(video.encode(None))
        for index, cue in enumerate(cues):
            packet = av.Packet(len(cue.encode()).to_bytes(2, "big") + cue.encode())
            packet.stream, packet.time_base = text, Fraction(1, rate)
            packet.pts, packet.dts, packet.duration = index, index, 1
            container.mux(packet)
    return path


def as_srt(cues, rate=10):
    def timecode(index):
        return f"{datetime.fromtimestamp(index / rate, timezone.utc):%H:%M:%S,%f}"[:-3]

    return "".join(
        f"{i + 1}\n{timecode(i)} --> {timecode(i + 1)}\n{cue}\n\n" for i, cue in enumerate(cues)
    )

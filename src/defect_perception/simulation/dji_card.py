"""Writes a simulated flight as a DJI aircraft's card: video with subtitles, and RTK photos."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from copy import copy
from datetime import datetime, timezone
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from defect_perception.frame import Pixels
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.poses import CameraPose, PoseHistory
from defect_perception.geometry.rotations import OPTICAL_TO_FLU
from defect_perception.settings import Settings
from defect_perception.simulation.flight import FRAME_RATE_HZ, Flight, Shot
from defect_perception.simulation.sensors import START, Sensors
from defect_perception.sources.photo_lens import equivalent_camera

CARD_FOLDER = "card"
VIDEO_SIZE = (3840, 2160)
_MEDIA = "DCIM/DJI_001"
_FRAMES_PER_PHOTO = 12
_ZONE_S = 3600  # The camera's clock shows local time.
_RTK_FIXED, _PLAIN_FIX = 50, 16


def with_djis_camera(flight: Flight) -> Flight:
    """The same view in 4K. DJI takes the distortion out of video, and leaves no record of it."""
    own = copy(flight)
    own.camera = Camera.pinhole(VIDEO_SIZE, flight.camera.resized(VIDEO_SIZE).matrix[0, 0])
    return own


def record_card(flight: Flight, gps: str, frames: Iterable[tuple[Shot, Pixels]], out: Path) -> None:
    """One video for each tower, and a photo of every twelfth frame."""
    (folder := out / CARD_FOLDER / _MEDIA).mkdir(parents=True)
    readings = Sensors(flight, gps).readings
    poses = PoseHistory(Settings(), len(readings))
    for reading in readings:
        poses.add(reading)
    writer = _CardWriter(flight, poses, folder, has_rtk=gps == "rtk")
    for _, own in groupby(frames, key=lambda frame: frame[0].tower):
        writer.write_pass(own)


class _CardWriter:
    def __init__(self, flight: Flight, poses: PoseHistory, folder: Path, has_rtk: bool) -> None:
        self._poses, self._folder, self._has_rtk = poses, folder, has_rtk
        self._camera, self._count = flight.camera, 0
        self._takeoff_m = flight.scene.world.place_of(flight.scene.bases[0]).height
        of_100_mm = equivalent_camera(flight.camera.size, 100)
        assert of_100_mm
        self._equivalent_mm = float(100 * flight.camera.matrix[0, 0] / of_100_mm.matrix[0, 0])

    def write_pass(self, frames: Iterator[tuple[Shot, Pixels]]) -> None:
        import av

        first = next(frames)
        path, cues = self._next_path(first[0], "MP4"), []
        with closing(av.open(str(path), "w")) as container:
            options = {"preset": "ultrafast", "crf": "18"}
            stream: Any = container.add_stream("h264", Fraction(FRAME_RATE_HZ), options)
            stream.codec_context.width, stream.codec_context.height = self._camera.size
            for index, (shot, pixels) in enumerate(chain([first], frames)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24")))
                pose = self._poses.at(START + shot.time)
                assert isinstance(pose, CameraPose)
                cues.append(self._cue(index, shot, pose))
                if index % _FRAMES_PER_PHOTO == 0:
                    self._write_photo(shot, pose, pixels)
            container.mux(stream.encode(None))
        path.with_suffix(".SRT").write_text("".join(cues))

    def _next_path(self, shot: Shot, suffix: str) -> Path:
        self._count += 1
        return self._folder / f"DJI_{_clock(shot):%Y%m%d%H%M%S}_{self._count:04}_V.{suffix}"

    def _cue(self, index: int, shot: Shot, pose: CameraPose) -> str:
        start, end = (
            f"{datetime.fromtimestamp(x / FRAME_RATE_HZ, timezone.utc):%H:%M:%S,%f}"[:-3]
            for x in (index, index + 1)
        )
        (latitude, longitude, height), (roll, pitch, yaw) = pose.place, _angles(pose)
        return (
            f'{index + 1}\n{start} --> {end}\n<font size="28">FrameCnt: {index + 1}, '
            f"DiffTime: {1000 / FRAME_RATE_HZ:.0f}ms\n{f'{_clock(shot):%F %T.%f}'[:-3]}\n"
            f"[iso: 100] [focal_len: {self._equivalent_mm:.2f}] [dzoom_ratio: 1.00], "
            f"[latitude: {latitude:.6f}] [longitude: {longitude:.6f}] "
            f"[rel_alt: {height - self._takeoff_m:.3f} abs_alt: {height:.3f}] "
            f"[gb_yaw: {yaw:.1f} gb_pitch: {pitch:.1f} gb_roll: {roll:.1f}] </font>\n\n"
        )

    def _write_photo(self, shot: Shot, pose: CameraPose, pixels: Pixels) -> None:
        (latitude, longitude, height), (roll, pitch, yaw) = pose.place, _angles(pose)
        exif, base = Image.Exif(), ExifTags.Base
        exif[base.Make], exif[base.Model] = "DJI", "simulated"
        exif[ExifTags.IFD.Exif] = {
            base.DateTimeOriginal: f"{_clock(shot):%Y:%m:%d %T}",
            base.FocalLengthIn35mmFilm: round(self._equivalent_mm),
        }
        exif[ExifTags.IFD.GPSInfo] = {
            ExifTags.GPS.GPSLatitudeRef: "NS"[latitude < 0],
            ExifTags.GPS.GPSLatitude: _sexagesimal(latitude),
            ExifTags.GPS.GPSLongitudeRef: "EW"[longitude < 0],
            ExifTags.GPS.GPSLongitude: _sexagesimal(longitude),
        }
        sigma, sigma_up = pose.sigma_m or (0.0, 0.0)
        tags = {
            "AbsoluteAltitude": height,
            "RelativeAltitude": height - self._takeoff_m,
            "GimbalRollDegree": round(roll, 1),
            "GimbalYawDegree": round(yaw, 1),
            "GimbalPitchDegree": round(pitch, 1),
            "FlightYawDegree": round(yaw, 1),
            "CalibratedFocalLength": self._camera.matrix[0, 0],
            "DewarpFlag": 1,
            "RtkFlag": _RTK_FIXED if self._has_rtk else _PLAIN_FIX,
            "RtkStdLon": sigma,
            "RtkStdLat": sigma,
            "RtkStdHgt": sigma_up,
        }
        listed = " ".join(f'drone-dji:{name}="{value:+.3f}"' for name, value in tags.items())
        xmp = (
            '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
            '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
            f'<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {listed}/>'
            "</rdf:RDF></x:xmpmeta>"
        )
        photo = Image.fromarray(np.ascontiguousarray(pixels[..., ::-1]))
        photo.save(self._next_path(shot, "JPG"), exif=exif, xmp=xmp.encode(), quality=92)


def _clock(shot: Shot) -> datetime:
    return datetime.fromtimestamp(START + shot.time + _ZONE_S, timezone.utc)


def _angles(pose: CameraPose) -> tuple[float, float, float]:
    """Roll, pitch upwards, and yaw from north."""
    roll, down, left = Rotation.from_matrix(pose.rotation @ OPTICAL_TO_FLU.T).as_euler(
        "xyz", degrees=True
    )
    return roll, -down, math.remainder(90 - left, 360)


def _sexagesimal(angle: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(abs(angle) * 3600, 60)
    return *divmod(minutes, 60), round(seconds, 4)

"""A video's frames and subtitles, through PyAV, which is imported on first need."""

import heapq
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from defect_perception.errors import InputError
from defect_perception.frame import Pixels
from defect_perception.pictures import MAX_PIXELS, resize

_MOST_FAULTS_IN_A_ROW = 100
_MAY_LACK_S = 1.0  # A container that does not count its frames only estimates its length.
_EARLIEST_YEAR = 2005  # A camera without a clock writes 1904, 1970 or 2000.
_MOST_CUES = 500_000


@dataclass(frozen=True, eq=False)
class VideoPicture:
    """A decoded frame. Its colours are converted by whichever thread needs them."""

    frame: Any
    quarter_turns: int

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.frame.width, self.frame.height
        return (height, width) if self.quarter_turns % 2 else (width, height)

    def bgr(self, width: int, height: int) -> Pixels:
        from av.video.reformatter import VideoReformatter  # The frame's own is for one thread.

        pixels = VideoReformatter().reformat(self.frame, format="bgr24").to_ndarray()
        return resize(np.ascontiguousarray(np.rot90(pixels, self.quarter_turns)), width, height)


class Decoded(NamedTuple):
    number: int
    time: float
    picture: VideoPicture


class Lost(NamedTuple):
    number: int
    reason: str
    is_brief: bool = False  # So that the frames around it show much the same.


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        with self._opened() as container:
            stream = container.streams.video[0]
            self.size: tuple[int, int] = stream.codec_context.width, stream.codec_context.height
            self._rate = float(stream.average_rate or stream.guessed_rate or 30)
            self._counted: int = stream.frames
            self.length_s: float = (container.duration or 0) / 1e6
            if stream.duration:
                self.length_s = float(stream.duration * stream.time_base)
            self.frame_count = self._counted or round(self.length_s * self._rate)
            self.created = _time_of((stream.metadata | container.metadata).get("creation_time", ""))
            self.has_subtitles = bool(container.streams.subtitles)
        if self.size[0] * self.size[1] > MAX_PIXELS:
            raise InputError(f"{path} has frames of over {MAX_PIXELS // 10**6} megapixels")

    def cues(self) -> Iterator[tuple[float, str]]:
        """The subtitles inside it, each with its time."""
        from av import FFmpegError
        from av.stream import Discard

        with self._opened() as container, suppress(FFmpegError):
            video, own = container.streams.video[0], container.streams.subtitles[0]
            start = float((video.start_time or 0) * video.time_base)
            for stream in container.streams:  # So that gigabytes of frames need not be read.
                stream.discard = Discard.default if stream.index == own.index else Discard.all
            # In an MP4, each text follows its length.
            skip = 2 * ("mp4" in container.format.name)
            for _, packet in zip(range(_MOST_CUES), container.demux(own), strict=False):
                if packet.pts is not None:
                    text = bytes(packet)[skip:].decode(errors="replace")
                    yield float(packet.pts * packet.time_base) - start, f"{text}\n"

    def frames(self) -> Iterator[Decoded | Lost]:
        """A bad packet costs only its own frame."""
        from av import FFmpegError

        number = packets = faults = 0
        time = -1 / self._rate
        awaited: list[int] = []  # The times of the packets that have not come out as frames yet.
        with self._opened() as container:
            stream = container.streams.video[0]
            for packet in _packets(container):
                packets += packet is not None
                if packet is not None and packet.pts is not None and not packet.is_discard:
                    heapq.heappush(awaited, packet.pts)
                try:  # On one thread: with more, a fault also loses the frames that they hold.
                    decoded = stream.decode(packet)
                except FFmpegError:
                    decoded, faults = [], faults + 1
                for frame in decoded:
                    while faults and awaited and frame.pts is not None and awaited[0] < frame.pts:
                        heapq.heappop(awaited)
                        yield Lost(number, "this frame is damaged", is_brief=True)
                        number, faults = number + 1, faults - 1
                    if awaited:
                        heapq.heappop(awaited)
                    before, time = time, time + 1 / self._rate
                    if frame.pts is not None:
                        time = float((frame.pts - (stream.start_time or 0)) * stream.time_base)
                    # Without an index, FFmpeg passes over damage and says nothing.
                    if not self._counted and time - before > max(_MAY_LACK_S, 3 / self._rate):
                        yield Lost(number, f"the {time - before:.0f} s before it have no frames")
                    yield Decoded(number, time, VideoPicture(frame, round(frame.rotation / 90)))
                    number += 1
        ending = list(self._how_it_ends(number, packets, time + 1 / self._rate))
        if faults and awaited and not ending:
            ending = [Lost(number, "the last frames are damaged", is_brief=True)]
        yield from ending

    def _how_it_ends(self, number: int, packets: int, end_s: float) -> Iterator[Lost]:
        length_s = max(self.length_s, self._counted / self._rate * (packets < self._counted))
        may_lack_s = 0.5 / self._rate if packets < self._counted else _MAY_LACK_S
        if end_s < length_s - may_lack_s or not number:
            yield Lost(number, f"the video breaks off here, of {self.frame_count} frames")
            self.notes.append(f"ends at {end_s:.0f} s of {length_s:.0f}")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import av
        except ImportError as error:
            advice = "pip install 'defect_perception[ground]'"
            raise InputError(f"reading {self.path} as a video needs PyAV: {advice}") from error
        refusal = f"{self.path} is not a photo, a rosbag2 or a video that can be read"
        if not self.path.is_file():
            raise InputError(refusal)
        try:  # A playlist would name other files, or hosts.
            options = {"protocol_whitelist": "file"}
            container = av.open(f"file:{self.path}", options=options)
        except UnicodeError as error:
            raise InputError(f"{self.path} has tags that are not UTF-8; upgrade PyAV") from error
        except av.FFmpegError as error:
            is_unfinished = self.path.suffix.lower() in (".mp4", ".mov")
            cause = "; a power cut while recording leaves it without its index" * is_unfinished
            raise InputError(refusal + cause) from error
        with container:
            videos = container.streams.video
            if not (videos and videos[0].codec_context) or container.format.name == "tty":
                raise InputError(refusal)
            yield container


def _packets(container: Any) -> Iterator[Any]:
    """Of its video, past any damage, and then None, which empties the decoder."""
    from av import FFmpegError

    faults = 0
    while faults < _MOST_FAULTS_IN_A_ROW:
        try:
            for packet in container.demux(container.streams.video[0]):
                if packet.size:
                    faults = 0
                    yield packet
            break
        except FFmpegError:
            faults += 1
    yield None


def _time_of(text: str) -> float | None:
    with suppress(ValueError):
        moment = datetime.fromisoformat(re.sub("Z$", "", text)).replace(tzinfo=timezone.utc)
        if moment.year >= _EARLIEST_YEAR:
            return moment.timestamp()
    return None

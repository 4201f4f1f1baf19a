"""How fast this machine gets through JPEGs, and how fast it could at best."""

import statistics
import time
import timeit
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from defect_perception.frame import Frame, Pixels
from defect_perception.inference.letterbox import Letterbox
from defect_perception.pictures import CompressedPicture, as_jpeg
from defect_perception.pipeline.worker_pool import WorkerPool
from defect_perception.settings import Settings


class Throughput(NamedTuple):
    photo_ms: float  # With all cores.
    network_ms: float  # This and the next: alone, in one worker.
    decoding_ms: float


def measure_photos(settings: Settings, photos: Sequence[Pixels], count: int) -> Throughput:
    jpegs = [as_jpeg(pixels) for pixels in photos]
    workers = WorkerPool(settings, lambda _: None, count)
    detector, picture = workers.pipeline.models.main, CompressedPicture(jpegs[0], upright=True)
    size = (
        picture.size
        if settings.zoom == "on"
        else Letterbox.fit(picture.size, detector.canvas).fitted
    )
    network_s, decoding_s = (
        statistics.median(timeit.repeat(work, number=1, repeat=5))
        for work in (detector.backend.run, lambda: picture.bgr(*size))
    )
    frames = (Frame(CompressedPicture(jpeg, upright=True)) for jpeg in islice(cycle(jpegs), count))
    started = time.perf_counter()
    for _, job in workers.ahead(frames, 1.0, lambda _: None):
        assert job
        job.result()
    photo_s = (time.perf_counter() - started) / count
    return Throughput(1000 * photo_s, 1000 * network_s, 1000 * decoding_s)

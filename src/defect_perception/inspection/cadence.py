"""What follows from whether frames come as a stream or one by one."""

import math
from typing import NamedTuple


class Cadence(NamedTuple):
    stands_alone: bool  # No frame is near it in time, so none can confirm what it shows.
    # 1-sigma errors that differ from one view to the next.
    angle: float
    share_of_gps: float
    position_m: float = 0.03
    most_turn_drift: float = math.radians(1.0)
    lag_allowed: float = 1  # As a multiple of `most_lag_s`.
    frames_side_by_side: int = 3  # That prove two tracks to be two defects. Fewer: a doubled box.
    cost_of_another_label: float = 5.0
    confirming_frames: int | None = None  # None: `confirm_frames`, and it must stay a while.
    track_outlives_s: float | None = None  # Its last sighting. None: by how well it is known.


STREAM = Cadence(False, math.radians(0.2), 0.0)
# A stream of which a busy computer inspects only a frame now and then. Waiting for a defect to
# stay would miss it, and trusting single frames would raise every flicker.
SPARSE = STREAM._replace(frames_side_by_side=1, confirming_frames=2)
# Stills are seconds apart and their tags are coarse, so much of what a stream's frames share is
# independent between them. A large photo is slow to download.
STILLS = Cadence(
    True,
    math.radians(1.5),
    0.3,
    lag_allowed=5,
    frames_side_by_side=1,
    cost_of_another_label=math.inf,
    confirming_frames=1,
    track_outlives_s=300.0,
)
MATCHED_STILLS = STILLS._replace(angle=math.radians(0.1), share_of_gps=0.0, most_turn_drift=0.0)

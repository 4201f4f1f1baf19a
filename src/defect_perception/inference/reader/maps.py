"""What a reader's graph takes and gives.

It takes a strip: a picture in which strings run about level. It gives several maps of that strip,
with one cell for every 4 by 4 pixels.
"""

from enum import IntEnum

STRIP_HEIGHT, CELL_PX = 64, 4
DIAMETER_PX, PITCH_PX = 32, 16  # The size at which it reads best.
STRETCH = (0.8, 2.0)  # How far a string is stretched along itself to get that pitch.


class Map(IntEnum):
    """All but the last two are chances, from 0 to 1."""

    LINE = 0  # A string's centre line.
    DISC = 1  # The centre of a disc, whatever its state.
    MISSING = 2
    CHIPPED = 3
    FLASHED = 4
    HIDDEN = 5
    ROD = 6  # The string is a composite or long-rod insulator, which has no discs.
    DIAMETER = 7  # The logarithm of its diameter over DIAMETER_PX.
    PITCH = 8  # The logarithm of the distance between its discs over PITCH_PX.

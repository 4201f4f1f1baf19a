"""What is known of the discs of an insulator string."""

from enum import IntEnum
from typing import Any, Literal, NamedTuple

# The labels that have to do with strings, in whichever model.
INSULATOR, BROKEN, FLASHOVER = "insulator", "broken_insulator", "flashover"

Damage = Literal["missing_disc", "chipped"]
MISSING_DISC: Damage = "missing_disc"
CHIPPED: Damage = "chipped"
Unread = Literal["too_small", "cut_off", "unclear", "no_string_found", "no_time"]


class DiscState(IntEnum):
    SOUND = 0
    MISSING = 1
    CHIPPED = 2
    FLASHED = 3
    HIDDEN = 4


class Details(NamedTuple):
    """What reading its string adds to a box."""

    axis: tuple[float, ...] = ()  # Of an insulator: x1, y1, x2, y2.
    disc_states: tuple[DiscState, ...] = ()  # From x1, y1 on. A composite insulator has none.
    unread: Unread | None = None  # Why it was not read from end to end.
    damage: Damage | None = None  # Of a broken insulator.
    diameter: float = 0.0  # Of an insulator's discs, in pixels.

    def fields(self) -> dict[str, Any]:
        """As `detections.jsonl` has them."""
        fields = {
            "axis": [round(value, 1) for value in self.axis],
            "discs": 0 if self.unread else len(self.disc_states),
            "disc_states": [state.name.lower() for state in self.disc_states],
            "unread": self.unread,
            "damage": self.damage,
        }
        return {name: value for name, value in fields.items() if value}

"""What the pilot needs to know of the inspection, as the perception node tells the mavlink node."""

from pydantic import BaseModel

CONDITION_KEY = "condition"  # On /diagnostics.


class InspectionStatus(BaseModel):
    is_detecting: bool
    is_starting: bool = False
    has_ended: bool = False  # On purpose.
    problem: str = ""  # In a few words.
    seen_poorly: dict[str, bool] = {}  # The towers that were passed, and whether each was left.
    unread_strings: dict[str, int] = {}

"""An alert, as the pilot is told of it."""

import math
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from defect_perception.errors import InputError, describe_invalid
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.settings import Severity

MAX_TEXT_BYTES = 49  # Mission Planner does not join chunks, and MAVROS cuts here.
_WORTH_ANOTHER_TEXT_M = 1.0

_Longitude = Annotated[float, Field(ge=-180, le=180)]
_Latitude = Annotated[float, Field(ge=-90, le=90)]
_Height = Annotated[float, Field(gt=-20_000, lt=20_000)]
_Id = Annotated[str, Field(pattern=r"^[!-~]{1,16}$")]


class _Point(BaseModel):
    coordinates: tuple[_Longitude, _Latitude, _Height] | tuple[_Longitude, _Latitude]


class _Properties(BaseModel):
    label: str = "defect"
    score: float | None = Field(default=None, ge=0, le=1)
    severity: Severity = "serious"
    error_m: float | None = None
    inspection: str = ""
    tower: str | None = None
    first_seen: datetime | None = None
    revision: int = 1
    status: Literal["active", "merged", "withdrawn"] = "active"
    merged_into: _Id | None = None
    recorded: bool = True
    earlier_flight: bool = False


class Notice(BaseModel):
    id: _Id
    geometry: _Point | None = None
    properties: _Properties

    @classmethod
    def parse(cls, feature: str) -> "Notice":
        try:
            return cls.model_validate_json(feature)
        except ValidationError as error:
            raise InputError(f"an alert is malformed: {describe_invalid(error)}") from error

    @property
    def key(self) -> tuple[str, str]:
        return self.properties.inspection, self.id

    @property
    def place(self) -> Geodetic | None:
        """The height is NaN where the alert has none."""
        if self.geometry is None:
            return None
        longitude, latitude, height = (*self.geometry.coordinates, math.nan)[:3]
        return Geodetic(latitude, longitude, height)

    def text(self) -> str:
        """The score gives way first, then the label. The id and the position never do."""
        about = self.properties
        if about.status == "withdrawn":
            return f"{self.id} withdrawn: other views show none"
        if about.status == "merged":
            return f"{self.id} is the same as {about.merged_into}"
        place = self.place
        where = f"{place.latitude:.6f},{place.longitude:.6f}" if place else "no position"
        room = MAX_TEXT_BYTES - len(f"{self.id}  {where}")
        what = "".join(filter(str.isprintable, about.label))
        if (
            about.score is not None
            and len((scored := f"{what} {about.score:.0%}").encode()) <= room
        ):
            what = scored
        return f"{self.id} {what.encode()[:room].decode(errors='ignore')} {where}"

    def corrects(self, told: "Notice") -> bool:
        """Whether the pilot would be misled without another text."""
        now, before = self.properties, told.properties
        if (now.status, now.label, self.place is None) != (
            before.status,
            before.label,
            told.place is None,
        ):
            return True
        if not (self.place and told.place):
            return False
        moved = horizontal_distance(self.place, told.place)
        return moved > max(_WORTH_ANOTHER_TEXT_M, now.error_m or 0.0)


def horizontal_distance(first: Geodetic, second: Geodetic) -> float:
    offset = WorldFrame(first._replace(height=0.0)).position_of(second._replace(height=0.0))
    return math.hypot(*offset)

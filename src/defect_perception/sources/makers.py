"""Where each maker of aircraft puts a photo's pose in its XMP. To add a maker, add a row."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Maker(NamedTuple):
    name: str
    # The camera's angles: clockwise from north, upwards, and with the right side down.
    yaw: str
    pitch: str
    roll: str
    above_takeoff: str = ""
    altitude: str = ""  # Without this tag, EXIF's GPSAltitude is taken.
    datum: Literal["ellipsoid", "sea", "unknown"] = "unknown"  # Of that altitude, without RTK.
    flight_yaw: str = ""  # For a maker whose yaw counts from the nose on some aircraft.
    level_pitch: float = 0.0  # The pitch of a camera that looks at the horizon.
    model: str = ""  # The row is only for photos whose Make and Model have this in them.
    crops_to_zoom: bool = False  # Its 35 mm focal length usually leaves out digital zoom.

    @property
    def prefix(self) -> str:
        return self.yaw.partition(":")[0]


def _like_dji(name: str, prefix: str) -> Maker:
    return Maker(
        name,
        f"{prefix}:gimbalyawdegree",
        f"{prefix}:gimbalpitchdegree",
        f"{prefix}:gimbalrolldegree",
        above_takeoff=f"{prefix}:relativealtitude",
        altitude=f"{prefix}:absolutealtitude",  # Often barometric, and tens of metres off.
        flight_yaw=f"{prefix}:flightyawdegree",
        crops_to_zoom=True,
    )


_PARROT = Maker(
    "Parrot",
    "drone-parrot:camerayawdegree",
    "drone-parrot:camerapitchdegree",
    "drone-parrot:camerarolldegree",
    above_takeoff="camera:abovegroundaltitude",
    datum="sea",
)
MAKERS = (
    _like_dji("DJI", "drone-dji"),
    _like_dji("Autel", "drone"),
    Maker(
        "Autel",
        "camera:yaw",
        "camera:pitch",
        "camera:roll",
        above_takeoff="camera:abovegroundaltitude",
        level_pitch=90.0,
        model="autel",
        crops_to_zoom=True,
    ),
    Maker(
        "Skydio",
        "drone-skydio:cameraorientationned/drone-skydio:yaw",
        "drone-skydio:cameraorientationned/drone-skydio:pitch",
        "drone-skydio:cameraorientationned/drone-skydio:roll",
        altitude="drone-skydio:absolutealtitude",
        datum="sea",
        crops_to_zoom=True,
    ),
    _PARROT._replace(model="anafiai", datum="ellipsoid"),
    _PARROT,
)
UNKNOWN_MAKER = Maker("", "", "", "")

# What the yaw counts from, for the cameras whose photos we have checked.
YAW_REFERENCE = {"FC7203": "nose", "FC550": "north", "FC300S": "north"}


def maker_of(tags: Mapping[str, str], camera: str) -> Maker:
    """`camera` is the photo's Make and Model. A photo without angles may still have heights."""
    rows = [each for each in MAKERS if each.model in camera.lower().replace(" ", "")]
    by_angles = (each for each in rows if each.yaw in tags)
    by_heights = (each for each in rows if each.altitude in tags or each.above_takeoff in tags)
    by_name = (each for each in by_heights if each.altitude or each.name.lower() in camera.lower())
    return next(by_angles, None) or next(by_name, UNKNOWN_MAKER)

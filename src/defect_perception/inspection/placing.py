"""A mapped defect's place on the earth and on the line."""

from defect_perception.assets.towers import SIGHT_M, UNKNOWN, TowerAssignment, Towers
from defect_perception.geometry.fusion import error_radii
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.inspection.alert import Geotag
from defect_perception.inspection.defect_map import Defect


def geotag_of(defect: Defect, world: WorldFrame | None, datum: str) -> Geotag | None:
    if not (defect.located and world):
        return None
    place = world.place_of(defect.located.position)
    axes = world.axes_at(place)
    covariance = axes.T @ defect.located.covariance @ axes
    first = defect.estimates[0]
    return Geotag(place, datum, covariance, defect.located, first.size_m, first.method)


def tower_of(
    defect: Defect, geotag: Geotag | None, towers: Towers, world: WorldFrame | None
) -> TowerAssignment:
    if defect.on_string and defect.on_string.tower:
        return TowerAssignment(defect.on_string.tower)
    if geotag:
        return towers.assignment(geotag.place, error_radii(geotag.covariance_enu)[0])
    possible = []
    if world and (view := defect.tracks[-1].last_view):
        eye = world.place_of(view.origin)
        possible = towers.along(eye, view.ray @ world.axes_at(eye))
    # A compass may be far off, so a ray that passes no tower rules out none.
    if not possible and (camera := defect.shown.seen_from):
        possible = towers.near(Geodetic(camera.latitude, camera.longitude, 0), SIGHT_M)[0]
    is_sure = len(possible) == 1
    return TowerAssignment(possible[0]) if is_sure else TowerAssignment(UNKNOWN, possible=possible)

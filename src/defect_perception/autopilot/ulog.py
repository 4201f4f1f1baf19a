"""The poses in a PX4 log."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.errors import InputError
from defect_perception.files import check_size
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.gimbal_reports import FROM_NORTH, in_enu
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, GpsTime, is_on_earth
from defect_perception.geometry.readings import Telemetered

_MOST_MB = 1000
_RECEIVERS = ("vehicle_gps_position", "sensor_gps")
_FUSED, _BODY, _GIMBAL = (
    "vehicle_global_position",
    "vehicle_attitude",
    "gimbal_device_attitude_status",
)
_FIX_3D, _MOST_RATE_HZ, _LEAST_SIGMA_M = 3, 50, 0.02

Columns = Mapping[str, Floats]


def read_ulog(path: Path, on_damage: Callable[[str], None]) -> Iterator[Telemetered]:
    """Stamps count from the boot. The first reading gives UTC, if the GPS had it."""
    check_size(path, _MOST_MB)
    try:
        from pyulog import ULog
    except ImportError as error:
        advice = "pip install 'defect_perception[ground]'"
        raise InputError(f"reading {path} needs pyulog: {advice}") from error
    try:
        with path.open("rb") as file, redirect_stdout(io.StringIO()):
            log = ULog(file, [*_RECEIVERS, _FUSED, _BODY, _GIMBAL])
    except Exception as error:  # It raises many kinds.
        raise InputError(f"{path} is not a ULog that can be read: {error}") from error
    if log.file_corruption:
        on_damage("a part of it is damaged")
    topics = {each.name: each.data for each in sorted(log.data_list, key=lambda x: -x.multi_id)}
    try:
        yield from _positions(
            next((topics[x] for x in _RECEIVERS if x in topics), None), topics.get(_FUSED)
        )
        yield from _attitudes(topics.get(_BODY), topics.get(_GIMBAL))
    except KeyError as error:
        raise InputError(f"{path} lacks PX4's field {error}") from error


def _positions(gps: Columns | None, fused: Columns | None) -> Iterator[GpsTime | Fix]:
    sea_level_m = None
    if gps and (has_fix := gps["fix_type"] >= _FIX_3D).any():
        gps = _in_degrees_and_metres({name: column[has_fix] for name, column in gps.items()})
        if (is_timed := gps["time_utc_usec"] > 0).any():
            offsets = gps["time_utc_usec"].astype(float) - gps["timestamp"]
            yield GpsTime(0.0, float(np.median(offsets[is_timed])) / 1e6)
        if gps["alt_ellipsoid"].any():  # The receiver's own geoid undoes its conversion exactly.
            sea_level_m = float(np.median(gps["alt_ellipsoid"] - gps["alt"]))
        fused = fused or gps
    if not fused:
        return
    valid = np.ones(len(fused["timestamp"]), bool) & fused.get("lat_lon_valid", np.ones(1)).astype(
        bool
    )
    columns = (
        fused[name][valid].tolist() for name in ("timestamp", "lat", "lon", "alt", "eph", "epv")
    )
    for time, latitude, longitude, altitude, eph, epv in zip(*columns, strict=True):
        if is_on_earth(Geodetic(latitude, longitude, altitude)):
            sea_level_m = sea_level_m or geoid_height(latitude, longitude)
            sigma_m = (
                (max(eph, _LEAST_SIGMA_M), max(epv, _LEAST_SIGMA_M)) if eph > 0 < epv else None
            )
            yield Fix(time / 1e6, Geodetic(latitude, longitude, altitude + sea_level_m), sigma_m)


def _in_degrees_and_metres(gps: Columns) -> Columns:
    """PX4 1.15 renamed these, and made them floats."""
    fields = {
        "lat": ("latitude_deg", 1e-7),
        "lon": ("longitude_deg", 1e-7),
        "alt": ("altitude_msl_m", 1e-3),
        "alt_ellipsoid": ("altitude_ellipsoid_m", 1e-3),
    }
    return {**gps} | {
        old: gps[new] if new in gps else gps[old] * unit for old, (new, unit) in fields.items()
    }


def _attitudes(
    body: Columns | None, gimbal: Columns | None
) -> Iterator[BodyAttitude | GimbalAttitude]:
    bodies = [
        BodyAttitude(stamp, turn)
        for _, stamp, xyzw in _quaternions(body)
        if (turn := in_enu(xyzw, FROM_NORTH)) is not None
    ]
    yield from bodies
    stamps = np.array([each.stamp for each in bodies])
    for row, stamp, xyzw in _quaternions(gimbal):
        assert gimbal
        nearest = (
            bodies[min(int(stamps.searchsorted(stamp)), len(bodies) - 1)].xyzw if bodies else None
        )
        turn = in_enu(xyzw, int(gimbal["device_flags"][row]), nearest)
        yield GimbalAttitude(stamp, np.zeros(4) if turn is None else turn)


def _quaternions(topic: Columns | None) -> Iterator[tuple[int, float, Floats]]:
    if topic:
        stamps = topic["timestamp"] / 1e6
        xyzw = np.column_stack([topic[f"q[{index}]"] for index in (1, 2, 3, 0)]).astype(float)
        for row in np.unique(np.floor(stamps * _MOST_RATE_HZ), return_index=True)[1].tolist():
            yield row, float(stamps[row]), xyzw[row]

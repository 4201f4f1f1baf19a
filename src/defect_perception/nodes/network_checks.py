"""The pre-flight checks of DDS itself: who can listen, and whether frames share memory."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

from defect_perception.nodes.network import REACH_KEY, UNREACHABLE_KEY
from defect_perception.pipeline.checks import Check

_FIRST_PORT, _PORTS_PER_DOMAIN = 7400, 250
_HOST_ID = slice(2, 4)  # Of a Fast DDS endpoint's GID.
_AMPLE_BUFFER_BYTES, _ASKED_BUFFER_BYTES = 2**22, 2**25


def check_reach(values: Mapping[str, str]) -> Check:
    """From a running node's values on /diagnostics."""
    if values.get(UNREACHABLE_KEY):
        advice = "bring the link up, or correct ground_station; the nodes then join it themselves"
        return Check("network", "warning", values[REACH_KEY], advice)
    return Check("network", "ok", values[REACH_KEY])


def check_privacy(domain: int) -> Check:
    first = _FIRST_PORT + _PORTS_PER_DOMAIN * domain
    listening = {
        each.pid
        for each in psutil.net_connections("udp4")
        if each.laddr
        and first <= each.laddr.port < first + _PORTS_PER_DOMAIN
        and not ip_address(each.laddr.ip).is_loopback
    }
    if not (names := sorted(set(map(_name_of, listening - {os.getpid()})))):
        return Check("privacy", "ok", "no other computer can reach a ROS process here")
    advice = (
        "unless you want that, start a driver with camera_driver:=, and give MAVROS and others "
        "config/fastdds.xml; see docs/install.md"
    )
    return Check("privacy", "warning", f"visible on the network: {', '.join(names)}", advice)


def check_shared_memory(camera: Iterable[bytes], perception: Iterable[bytes]) -> Check | None:
    """From the GIDs of the frames' publishers and subscribers. None if they can share memory."""
    senders, receivers = ({gid[_HOST_ID] for gid in gids} for gids in (camera, perception))
    if not (senders and receivers) or senders & receivers:
        return None
    found = (
        "the driver shares no memory with the perception node, so frames come by UDP: a network "
        "address came or went between their starts, or it runs elsewhere"
    )
    if int(Path("/proc/sys/net/core/rmem_max").read_text()) >= _AMPLE_BUFFER_BYTES:
        return Check("camera link", "warning", found, "to save CPU time, start both again")
    advice = f"run `sudo sysctl net.core.rmem_max={_ASKED_BUFFER_BYTES}`, and start both again"
    return Check("camera link", "FAULT", f"{found}; most large ones are lost", advice)


def _name_of(pid: int | None) -> str:
    with suppress(psutil.Error):
        if pid:
            process = psutil.Process(pid)
            is_script = process.name().startswith("python")
            words = [word for word in process.cmdline()[1:3] if not word.startswith("-")]
            return f"{Path(words[0]).name[:40] if is_script and words else process.name()} ({pid})"
    return "another user's process"

"""How far DDS reaches: this computer alone, unless the user names other hosts or has a profile.

ROS's own switches cannot do this. On Jazzy, LOCALHOST still listens on every interface and answers
whoever names the aircraft; on Humble, ROS_LOCALHOST_ONLY leaves a profile's UDP open.
"""

import os
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import psutil

from defect_perception.errors import SettingError
from defect_perception.resources import share_folder

FOR_CAMERAS, FOR_NODES = "fastdds.xml", "fastdds_node.xml"
REACH_KEY, UNREACHABLE_KEY = "network", "unreachable"  # On /diagnostics.
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PEERS, _RANGE, _LOCALHOST_ONLY, _SERVER = (
    "ROS_STATIC_PEERS",
    "ROS_AUTOMATIC_DISCOVERY_RANGE",
    "ROS_LOCALHOST_ONLY",
    "ROS_DISCOVERY_SERVER",
)
_OTHER_PROFILES = ("CYCLONEDDS_URI",)
_XMLNS = "http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"
_ANY_PORT, _WATCH_EVERY_S = 7400, 1.0


def without_other_hosts(environment: Mapping[str, str]) -> dict[str, str]:
    """For a process of ours that must hear this computer alone, whatever the user has set."""
    opening = {*_PROFILE_VARIABLES, *_OTHER_PROFILES, _PEERS, _SERVER}
    return {name: value for name, value in environment.items() if name not in opening}


class Network:
    def __init__(self, profile: str, listens_to_anyone: bool = False) -> None:
        """`listens_to_anyone` is for the ground, which cannot know the aircraft's address."""
        self._profile = share_folder() / "config" / profile
        self._is_open = listens_to_anyone or bool(os.environ.get(_SERVER))
        self._is_fast_dds = "fastrtps" in (os.environ.get("RMW_IMPLEMENTATION") or "fastrtps")
        self._own_profile = _own_profile(self._is_fast_dds)
        self._hosts = os.environ.get(_PEERS, "").replace(";", " ").split()
        self._routes = {host: route for host in self._hosts if (route := _route_to(host))}
        self._addresses_at_start = _own_addresses()
        self.has_new_link = threading.Event()  # Only a new process can use it.

    @property
    def is_private(self) -> bool:
        return not (self._own_profile or self._hosts or self._is_open)

    @property
    def unreachable(self) -> list[str]:
        return [host for host in self._hosts if host not in self._routes]

    @property
    def figures(self) -> dict[str, str]:
        return {REACH_KEY: str(self), UNREACHABLE_KEY: ", ".join(self.unreachable)}

    def __str__(self) -> str:
        if self._own_profile:
            return f"DDS follows {self._own_profile}"
        if self._is_open:
            return "DDS listens on every network"
        if self.unreachable:
            return f"DDS waits for a link to {', '.join(self.unreachable)}"
        return f"DDS reaches {', '.join(self._hosts) or 'this computer alone'}"

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Sets the variables that ROS reads. A process that starts anew gets the user's back."""
        with ExitStack() as stack:
            stack.callback(_replace_environment, dict(os.environ))
            if self._is_fast_dds and not self._own_profile:
                self._confine_fast_dds(stack)
            elif self.is_private:
                os.environ |= {_LOCALHOST_ONLY: "1", _RANGE: "LOCALHOST"}
            yield

    def _confine_fast_dds(self, stack: ExitStack) -> None:
        path = str(self._profile)
        if self._routes or self._is_open:  # In memory, so that a full disk stops nothing.
            path = f"{stack.enter_context(TemporaryDirectory(dir='/dev/shm'))}/fastdds.xml"
            Path(path).write_bytes(self._opened_profile())
        os.environ |= dict.fromkeys(_PROFILE_VARIABLES, path)
        for name in (_PEERS, _LOCALHOST_ONLY):
            os.environ.pop(name, None)
        if os.environ.get(_RANGE) != "OFF":
            os.environ[_RANGE] = "SYSTEM_DEFAULT"  # ROS then adds nothing to the profile.
        if self._hosts and not self._is_open:
            is_over = threading.Event()
            stack.callback(is_over.set)
            threading.Thread(target=self._watch, args=[is_over], daemon=True).start()

    def _opened_profile(self) -> bytes:
        ElementTree.register_namespace("", _XMLNS)
        profile = ElementTree.parse(self._profile).getroot()
        (udp,) = profile.iterfind(".//{*}interfaceWhiteList/..")
        (interfaces,) = udp.iterfind("{*}interfaceWhiteList")
        (peers,) = profile.iterfind(".//{*}initialPeersList")
        for ours, theirs in self._routes.values():
            _add(interfaces, "address").text = ours
            _add(_add(_add(peers, "locator"), "udpv4"), "address").text = theirs
        if self._is_open:
            udp.remove(interfaces)
        return bytes(ElementTree.tostring(profile))

    def _watch(self, is_over: threading.Event) -> None:
        """A radio that drops out, so that the route falls to a modem, is no new link."""
        while not is_over.wait(_WATCH_EVERY_S):
            for host in self._hosts:
                route = _route_to(host)
                if route and not (host in self._routes and route[0] in self._addresses_at_start):
                    self.has_new_link.set()


def _own_profile(is_fast_dds: bool) -> str:
    ours = {os.path.realpath(share_folder() / "config" / name) for name in (FOR_CAMERAS, FOR_NODES)}
    for name in _PROFILE_VARIABLES if is_fast_dds else _OTHER_PROFILES:
        if (path := os.environ.get(name)) and os.path.realpath(path) not in ours:
            if is_fast_dds and not Path(path).is_file():  # Fast DDS would go on, open to all.
                raise SettingError(f"{name} names {path}, which is not a file")
            return path
    return ""


def _route_to(host: str) -> tuple[str, str] | None:
    """Our address on the way to a host, and the host's. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((host, _ANY_PORT))
        except (OSError, UnicodeError, TypeError):
            return None
        return probe.getsockname()[0], probe.getpeername()[0]


def _own_addresses() -> set[str]:
    return {each.address for own in psutil.net_if_addrs().values() for each in own}


def _add(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, f"{{{_XMLNS}}}{tag}")


def _replace_environment(environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)

"""A MAVLink connection that opens again by itself."""

import contextlib
import math
import re
import select
import time
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from defect_perception.errors import SettingError

__all__ = ["Link", "mavlink"]

# pymavlink would also take a file's name, and run it if it looked like a program.
_ADDRESS = re.compile(r"((udp|udpin|udpout|tcp|tcpin):)?[\w.-]+:(?P<port>\d+)|/dev/[^,]+(,\d+)?")
_MAVROS_SERIAL = re.compile(r"/dev/tty\w+:\d+")
_RETRY_S = 1.0
_READ_BYTES, _MOST_READS = 4096, 100
_NOISE_S = 2.5


class Link:
    """Always speaks MAVLink 2, and understands 1 too."""

    def __init__(self, url: str, component: int) -> None:
        address = _ADDRESS.fullmatch(url)
        if not address or _MAVROS_SERIAL.fullmatch(url) or int(address["port"] or 0) > 65535:
            raise SettingError(
                f"bad parameter url: '{url}' is not like udpin:HOST:PORT, udpout:HOST:PORT, "
                "tcp:HOST:PORT or /dev/ttyTHS1,921600"
            )
        self.url = url
        self.problem = ""  # Why the connection cannot be opened.
        self._port: Any = None
        self._next_attempt = 0.0
        self._message_at = self._noise_at = -math.inf
        self._codec = mavlink.MAVLink(self, srcComponent=component)
        self._codec.robust_parsing = True

    @property
    def hears_only_noise(self) -> bool:
        """As at a wrong baud rate."""
        since = time.monotonic() - _NOISE_S
        return self._message_at < since < self._noise_at

    def receive(self, timeout_s: float) -> list[Any]:
        """The sound messages that wait, or arrive within the time. Corrupt ones are dropped."""
        if not self._open():
            time.sleep(timeout_s)
            return []
        messages: list[Any] = []
        try:
            for turn in range(_MOST_READS):
                if not select.select([self._port.fd], [], [], 0 if turn else timeout_s)[0]:
                    break
                messages += self._read()
        except OSError as error:
            self._fail(error)
        return messages

    def send(self, system: int, message: Any) -> None:
        self._codec.srcSystem = system
        self._codec.send(message)

    def write(self, packet: bytes) -> None:
        """For the codec."""
        if self._port:
            try:
                self._port.write(packet)
            except OSError as error:
                self._fail(error)

    def close(self) -> None:
        if self._port:
            with contextlib.suppress(OSError):
                self._port.close()
        self._port = None

    def _read(self) -> list[Any]:
        data = self._port.recv(_READ_BYTES)
        if data == b"" and isinstance(self._port, mavutil.mavtcpin):
            _hung_up()
        parsed = self._codec.parse_buffer(data) if data else None
        # Noise often parses as a message that we do not know, whose checksum cannot be checked.
        sound = [m for m in parsed or () if not m.get_type().startswith(("BAD_DATA", "UNKNOWN"))]
        if sound:
            self._message_at = time.monotonic()
        elif data:
            self._noise_at = time.monotonic()
        return sound

    def _open(self) -> bool:
        if self._port is None and time.monotonic() >= self._next_attempt:
            try:
                # pymavlink would take the colons of /dev/serial/by-path for a UDP address.
                opener = mavutil.mavserial if self.url.startswith("/") else _connect
                self._port = opener(self.url)
            except (OSError, ValueError) as error:
                self._fail(error)
            else:
                self.problem = ""
                if isinstance(self._port, mavutil.mavtcp):
                    # Its own handlers would print a line for each read of a closed socket.
                    self._port.handle_eof = self._port.handle_disconnect = _hung_up
        return self._port is not None

    def _fail(self, error: Exception) -> None:
        self.problem = f"cannot use {self.url}: {error}"
        self._next_attempt = time.monotonic() + _RETRY_S
        self.close()


def _connect(url: str) -> Any:
    return mavutil.mavlink_connection(url, retries=1)


def _hung_up() -> None:
    raise ConnectionResetError("the other end closed the connection")

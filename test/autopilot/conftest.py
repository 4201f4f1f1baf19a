import time

import pytest

from defect_perception.autopilot.bridge import Bridge
from defect_perception.autopilot.loopback import free_port
from defect_perception.autopilot.notice import Notice
from defect_perception.settings import MavlinkSettings
from peer import Peer, feature

STEP_S = 0.03


class Pair:
    """A bridge and an autopilot on loopback, on a clock that moves only while the bridge waits."""

    def __init__(self, now, stack="px4", ours="udpin", theirs="udpout", peer=None, **settings):
        address, self._now = f"127.0.0.1:{free_port()}", now
        settings = {"text_bytes_per_s": 5000, "settle_s": 1.0, **settings}
        self._settings = MavlinkSettings(url=f"{ours}:{address}", **settings)
        self.peer, self.readings = Peer(f"{theirs}:{address}", stack), []
        vars(self.peer).update(peer or {})
        self.start()
        assert self.run(until=lambda: self.peer.received)

    def start(self):
        self.bridge = Bridge(self._settings, lambda: time.time())
        receive = self.bridge.link.receive

        def wait_and_receive(_):
            self._now[0] += STEP_S
            self.peer.turn()
            return receive(0)

        self.bridge.link.receive = wait_and_receive

    def alert(self, *arguments, **properties):
        self.bridge.submit(Notice.parse(feature(*arguments, **properties)))

    def run(self, seconds=40, until=lambda: False):
        deadline = time.monotonic() + seconds
        while not until() and time.monotonic() < deadline:
            self.readings += self.bridge.poll()
        return until()

    def stall(self, seconds):
        """The bridge's process stands still, and its socket fills."""
        for _ in range(round(seconds / 0.5)):
            self._now[0] += 0.5
            self.peer.turn()

    @property
    def commands(self):
        return [message.command for message in self.peer.commands]

    def count(self, words):
        return sum(words in text for text in self.peer.texts)

    def says(self, words):
        return self.run(until=lambda: self.count(words))


@pytest.fixture
def connect(monkeypatch, tmp_path):
    now, pairs = [1000.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "time", lambda: now[0] + 1.8e9)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def connect(*arguments, **settings):
        pairs.append(Pair(now, *arguments, **settings))
        return pairs[-1]

    yield connect
    for pair in pairs:
        pair.bridge.link.close()
        pair.peer.link.close()

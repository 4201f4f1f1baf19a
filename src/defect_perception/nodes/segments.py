"""Frees the shared memory that Fast DDS leaves when a process is killed."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

_LOCKS = f"fastrtps_{'[0-9a-f]' * 16}_el"
_LEAST_AGE_S = 2.0  # A new one may not be locked yet.


def free_abandoned_segments() -> None:
    """As `fastdds shm clean` does. A node that keeps crashing would otherwise fill the memory."""
    for path in Path("/dev/shm").glob(_LOCKS):
        with suppress(OSError), path.open() as lock:
            about = path.stat()
            if about.st_uid == os.getuid() and abs(time.time() - about.st_mtime) > _LEAST_AGE_S:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Fails while its process lives.
                path.with_name(path.name.removesuffix("_el")).unlink(missing_ok=True)
                path.unlink()

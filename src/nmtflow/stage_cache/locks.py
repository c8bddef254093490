"""File locks. The kernel releases them when their process dies, so none is ever stale.

Some cluster file systems enforce a lock only within one host.
"""

import atexit
import fcntl
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from nmtflow.utils.errors import UserError

HEARTBEAT_SUFFIX = ".host"
HEARTBEAT_SECONDS = 3.0
MAX_HEARTBEAT_AGE_SECONDS = 600
"""An older heartbeat is not watched. It allows for clocks that differ between hosts."""


def acquire_lock(path: Path) -> IO[bytes]:
    """Wait for the lock. It is held until the returned file is closed."""
    file = _open_lock_file(path)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def try_acquire_lock(path: Path) -> IO[bytes] | None:
    """Like `acquire_lock`, but return None if another process holds the lock."""
    file = _open_lock_file(path)
    # `is_locked` takes the lock for an instant, so one refusal proves nothing.
    for _ in range(4):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
        else:
            return file
    file.close()
    return None


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False


def try_acquire_verified_lock(path: Path) -> IO[bytes] | None:
    """Like `try_acquire_lock`, but also return None while another host has a heartbeat.

    Raises UserError if the file system does not enforce locks at all.
    """
    _open_lock_file(path).close()
    try:
        lock = try_acquire_lock(path)
        if lock and _has_remote_heartbeat(path):
            lock.close()
            return None
        if lock is None or is_locked(path):
            return lock
        cause = "it grants the same lock twice"
    except OSError as error:
        cause = str(error.strerror)
    import psutil

    mounts = psutil.disk_partitions(all=True)
    mount = max(
        (mount for mount in mounts if path.resolve().is_relative_to(mount.mountpoint)),
        key=lambda mount: len(mount.mountpoint),
    )
    raise UserError(
        f"{path.parent} is on {mount.mountpoint} ({mount.fstype}), which cannot lock files: "
        f"{cause}. Without locks two jobs could write one result. Set `results` to another file "
        "system, or have this one mounted with flock support."
    )


def start_heartbeat(lock: IO[bytes]) -> None:
    """Show other hosts that `lock` is held, by rewriting a file beside it until it is closed."""
    path, stop_event = Path(lock.name), threading.Event()
    if _has_remote_heartbeat(path):
        raise UserError(f"{path} has been locked by a run on another host.")
    heartbeat_path, host = path.with_suffix(HEARTBEAT_SUFFIX), os.uname().nodename

    def write_heartbeat() -> None:
        with suppress(OSError):
            heartbeat_path.write_text(f"{host} {time.time()}")

    def repeat_heartbeat() -> None:
        while not stop_event.wait(HEARTBEAT_SECONDS) and not lock.closed:
            write_heartbeat()
        with suppress(OSError):
            heartbeat_path.unlink()

    write_heartbeat()
    thread = threading.Thread(target=repeat_heartbeat, daemon=True)
    thread.start()
    # Exit handlers run in reverse order.
    atexit.register(thread.join)
    atexit.register(stop_event.set)


def _has_remote_heartbeat(lock_path: Path) -> bool:
    """Watch another host's heartbeat for a change, and remove it if there is none."""
    path = lock_path.with_suffix(HEARTBEAT_SUFFIX)
    with suppress(FileNotFoundError):
        if (heartbeat := path.read_text()).startswith(f"{os.uname().nodename} "):
            return False
        is_recent = time.time() - path.stat().st_mtime < MAX_HEARTBEAT_AGE_SECONDS
        for _ in range(4 * is_recent):
            time.sleep(HEARTBEAT_SECONDS)
            if path.read_text() != heartbeat:
                return True
        path.unlink()
    return False


def _open_lock_file(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab")

"""The run lock on a file system whose locks do not reach other hosts."""

from types import SimpleNamespace

import pytest
from project import wait_until

from nmtflow.stage_cache import locks


@pytest.fixture
def acquire_on_host(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.1)

    def acquire_lock(host):
        # A new file has a lock of its own, as the same file has on another host.
        (tmp_path / "launch").unlink(missing_ok=True)
        monkeypatch.setattr(locks.os, "uname", lambda: SimpleNamespace(nodename=host))
        if lock := locks.try_acquire_verified_lock(tmp_path / "launch"):
            locks.start_heartbeat(lock)
        return lock

    return acquire_lock


def test_run_on_another_host_is_excluded_until_it_ends(tmp_path, acquire_on_host):
    with acquire_on_host("login1"):
        assert acquire_on_host("login2") is None
    wait_until(lambda: not (tmp_path / "launch.host").exists())
    acquire_on_host("login2").close()


def test_killed_run_on_another_host_needs_no_unlocking(tmp_path, acquire_on_host):
    (tmp_path / "launch.host").write_text("login1 0")
    with acquire_on_host("login2"):
        assert (tmp_path / "launch.host").read_text().startswith("login2 ")

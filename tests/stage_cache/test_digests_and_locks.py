import errno
import fcntl
import os

import pytest

from nmtflow.stage_cache import digests, locks
from nmtflow.utils.errors import UserError


def test_cached_digest_sees_an_edit_that_keeps_size_and_mtime(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "MIN_CACHED_AGE_NS", -1)
    path, cache = tmp_path / "corpus", digests.DigestCache()
    path.write_text("one")
    digest, status = cache.hash_path(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cache.hash_path(path) != digest


@pytest.mark.parametrize("failure", [OSError(errno.ENOLCK, "No locks available"), None])
def test_file_system_that_cannot_lock_is_named(tmp_path, monkeypatch, failure):
    def fake_flock(*_):
        if failure:
            raise failure

    monkeypatch.setattr(fcntl, "flock", fake_flock)
    with pytest.raises(UserError, match=f"{tmp_path} is on /.*cannot lock files"):
        locks.try_acquire_verified_lock(tmp_path / "lock")

import runpy
import tempfile

import numba
import pytest
from numba.core import caching

from nmtflow.utils.jit import KernelCache

KERNEL_SOURCE = """
from nmtflow.utils.jit import compile_kernel

@compile_kernel
def double_value(value):
    return 2 * value
"""


def count_cache_hits(path):
    """Define and call the kernel as a new process would."""
    kernel = runpy.run_path(path, run_name=__name__)["double_value"]
    assert (kernel(2), kernel(0.25)) == (4, 0.5)
    return sum(kernel.stats.cache_hits.values())


@pytest.fixture
def kernel_path(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE)
    return str(tmp_path / "kernel.py")


def test_each_cpu_has_its_own_cache_file(tmp_path):
    cache = KernelCache(f"{tmp_path}/kernel", "digest")
    for cpu_name in ("skylake", "znver3"):
        cache.save(("float32", cpu_name), f"code for {cpu_name}")
    assert len(list(tmp_path.iterdir())) == 2
    assert cache.load(("float32", "skylake")) == "code for skylake"
    assert cache.load(("float32", "haswell")) is None
    assert KernelCache(f"{tmp_path}/kernel", "other digest").load(("float32", "skylake")) is None


def test_damaged_cache_file_is_compiled_again(kernel_path, tmp_path):
    assert count_cache_hits(kernel_path) == 0
    path = next(tmp_path.glob("__pycache__/*.nbc"))
    path.write_bytes(path.read_bytes()[:-50])
    assert [count_cache_hits(kernel_path) for _ in range(2)] == [1, 2]


def test_read_only_installation_caches_in_a_private_directory(kernel_path, tmp_path, monkeypatch):
    # Permissions do not bind root, but no directory can be created below a file.
    (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(
        caching.UserWideCacheLocator, "get_cache_path", lambda _: f"{kernel_path}/cache"
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert [count_cache_hits(kernel_path) for _ in range(2)] == [0, 2]
    (directory,) = tmp_path.glob("nmtflow-numba-*")
    directory.chmod(0o777)
    numba.config.CACHE_DIR = ""
    assert count_cache_hits(kernel_path) == 0

"""Decorators that apply `numba.njit` with the project's options and preserve type annotations."""

import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.serialize import dumps
from xxhash import xxh3_64_hexdigest

from nmtflow.utils.files import write_atomically

F = TypeVar("F", bound=Callable[..., Any])


def compile_kernel(function: F) -> F:
    """Compile with fast math on first use, cache on disk, and release the GIL while running."""
    fastmath = {"reassoc", "contract", "arcp", "nsz"}
    return _enable_cache(_compile_function(function, fastmath=fastmath))


def compile_exact_kernel(function: F) -> F:
    """Compile like `compile_kernel` without fast math, so unrolled rows all round identically."""
    return _enable_cache(_compile_function(function))


def compile_inline(function: F) -> F:
    """Compile a short helper of exact kernels for inlining. Python code cannot call it."""
    return _compile_function(function, forceinline=True, no_cpython_wrapper=True)


class KernelCache:
    """Replaces Numba's cache files by one file per signature and CPU.

    Numba numbers a kernel's files in an unlocked index. Two processes that compile at once can
    choose the same number, and one then loads code for another CPU or signature.
    """

    def __init__(self, path_prefix: str, source_digest: str) -> None:
        self._path_prefix, self._version = path_prefix, (numba.__version__, source_digest)

    def load(self, key: Any) -> Any:
        """Return the compiled code, or None if its file is missing, stale or damaged."""
        path = self._get_path(key)
        with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
            if pickle.load(file) == self._version:
                stored_key, code = pickle.load(file)
                return code if stored_key == key else None
        return None

    def save(self, key: Any, code: Any) -> None:
        with suppress(OSError), write_atomically(self._get_path(key)) as temporary_path:
            temporary_path.write_bytes(dumps(self._version) + dumps((key, code)))

    def _get_path(self, key: Any) -> Path:
        return Path(f"{self._path_prefix}.{xxh3_64_hexdigest(repr(key).encode())}.nbc")


def _compile_function(function: F, **options: Any) -> F:
    return cast(F, numba.njit(nogil=True, error_model="numpy", **options)(function))


def _enable_cache(kernel: F) -> F:
    dispatcher: Any = kernel
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # Neither the package nor the home directory is writable.
        if not (directory := _create_private_directory()):
            return kernel
        numba.config.CACHE_DIR = str(directory)
        dispatcher.enable_caching()
    numba_cache = dispatcher._cache
    # Numba invalidates its cache only when the kernel's file changes, and would keep stale code
    # that was inlined from other files.
    source_digest = _hash_sources(Path(dispatcher.py_func.__code__.co_filename).parent)
    path_prefix = f"{numba_cache.cache_path}/{numba_cache._impl.filename_base}"
    numba_cache._cache_file = KernelCache(path_prefix, source_digest)
    return kernel


def _create_private_directory() -> Path | None:
    """Return a temporary directory that only this user can write, since its files are unpickled."""
    with suppress(OSError):
        directory = Path(tempfile.gettempdir(), f"nmtflow-numba-{os.getuid()}")
        directory.mkdir(0o700, exist_ok=True)
        status = directory.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return directory
    return None


@cache
def _hash_sources(package_directory: Path) -> str:
    shared_names = "jit.py", "simd.py", "softmax.py", "vector_type.py"
    shared_paths = [Path(__file__).with_name(name) for name in shared_names]
    shared_paths.append(Path(__file__).parents[1] / "lm" / "ngrams.py")
    paths = [*sorted(package_directory.glob("*.py")), *shared_paths]
    return xxh3_64_hexdigest(b"".join(path.read_bytes() for path in paths))

"""Streaming parallel map over forked processes, with results in input order."""

import gc
import math
import multiprocessing
import os
import signal
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

CGROUP_LIST_PATH, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_worker_function: Callable[[Any], Any]


def count_available_cores() -> int:
    """Return the size of the CPU affinity mask, or the cgroup's CPU quota if that is lower."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _iter_cpu_quotas())])


def _iter_cpu_quotas() -> Iterator[float]:
    """Yield the quota, in cores, of this process's cgroup (v1 or v2) and of each ancestor."""
    for line in CGROUP_LIST_PATH.read_text().splitlines() if CGROUP_LIST_PATH.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        # A container may see its own cgroup at the root, although `name` is the host's path.
        for group in (path := Path(name.lstrip("/")), *path.parents):
            directory = CGROUP_ROOT / controllers / group
            with suppress(OSError, ValueError):  # No limit is `max` in v2, and -1 in v1.
                text = " ".join((directory / file_name).read_text() for file_name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def iter_chunks(items: Iterable[T], chunk_size: int) -> Iterator[list[T]]:
    """Yield lists of `chunk_size` consecutive items. The last list may be shorter."""
    iterator = iter(items)
    while chunk := list(islice(iterator, chunk_size)):
        yield chunk


def map_in_parallel(
    function: Callable[[T], R], items: Iterable[T], worker_count: int
) -> Iterator[R]:
    """Yield `function(item)` for each item, computed in up to `worker_count` processes.

    The workers are forked, so `function` is not pickled. The number of pending items is bounded.
    """
    iterator = iter(items)
    first_items = list(islice(iterator, 2))
    if worker_count == 1 or len(first_items) < 2:
        yield from map(function, chain(first_items, iterator))
        return
    # Process the first item before forking, so that the workers inherit what it loads or compiles.
    yield function(first_items.pop(0))
    workers = WorkerPool(function, worker_count)
    workers.start_processes()
    try:
        yield from workers.map_items(chain(first_items, iterator))
    finally:
        workers.stop_processes()


class WorkerPool(Generic[T, R]):
    """Forked processes that inherit `function`. They exit with this object or its process."""

    def __init__(self, function: Callable[[T], R], worker_count: int) -> None:
        self._function, self.worker_count = function, worker_count
        self._pools: dict[int, ProcessPoolExecutor] = {}
        """Keyed by the creating process's id, because a forked child cannot use the pool."""
        # A pool that is left to the garbage collector races with Python's exit.
        weakref.finalize(self, _shut_down_pool, self._pools)

    @property
    def is_usable(self) -> bool:
        """Whether there are several workers and this process may fork, which a daemon may not."""
        return self.worker_count > 1 and not multiprocessing.current_process().daemon

    @property
    def is_running(self) -> bool:
        return os.getpid() in self._pools

    def start_processes(self) -> None:
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(
            self.worker_count, context, _initialize_worker, (self._function,)
        )
        pool.submit(int)  # The first task forks the workers.
        self._pools[os.getpid()] = pool

    def stop_processes(self) -> None:
        _shut_down_pool(self._pools)

    def map_items(self, items: Iterable[T]) -> Iterator[R]:
        """Yield the results in input order, with about two pending items per worker."""
        pool = self._pools[os.getpid()]
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(_call_worker_function, item))
                if len(pending) > 2 * self.worker_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenExecutor:
            self.stop_processes()
            raise


def _shut_down_pool(pools: dict[int, ProcessPoolExecutor]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.shutdown(cancel_futures=True)


def exit_with_parent() -> None:
    """Exit this worker when its parent dies. An orphan would hold the job's lock indefinitely."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def wait_for_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    # Scanning inherited objects for cycles is slow, and triggers copy-on-write of their pages.
    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with_parent()


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)

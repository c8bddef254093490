"""Distribute translation over forked processes. On a GPU, they only process the text."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from nmtflow.decoding.batching import SearchRequest
from nmtflow.decoding.line_translator import Line, LineTranslator, Translation, TranslationBatch
from nmtflow.decoding.search import BeamSearchConfig
from nmtflow.decoding.search_server import SearchServer
from nmtflow.utils.parallel import WorkerPool, count_available_cores, iter_chunks

T = TypeVar("T")
R = TypeVar("R")


class WorkerConfig(NamedTuple):
    workers_per_core: int
    max_default_core_count: int
    window_size: int
    """The number of input lines that are read ahead."""
    max_task_size: int
    """The maximum number of lines in one worker task."""
    min_lines_per_core: int
    """With fewer lines per core, starting the workers takes more time than it saves."""
    min_parallel_lines: int
    """Smaller inputs are translated in the calling process, even if the workers are running."""


CPU_WORKERS = WorkerConfig(1, sys.maxsize, 4096, 64, 32, 2)
GPU_WORKERS = WorkerConfig(2, 16, 131_072, 1024, 512, 512)
"""A worker only pre- and postprocesses text, and is idle while the GPU searches its sentences."""


class TranslationWorkers:
    """Runs `line_translator` in worker processes, or in the caller's if they would not help."""

    def __init__(
        self, line_translator: LineTranslator, core_count: int | None, is_fork_safe: bool
    ) -> None:
        self._line_translator, run_search = line_translator, line_translator.run_search
        self._search_server = run_search if isinstance(run_search, SearchServer) else None
        self._config = config = GPU_WORKERS if self._search_server else CPU_WORKERS
        core_count = core_count or min(count_available_cores(), config.max_default_core_count)
        self._core_count = core_count if is_fork_safe else 1
        self.window_size = config.window_size
        self.worker_count = self._core_count * config.workers_per_core
        self._pool = WorkerPool(partial(_run_task, line_translator), self.worker_count)
        self._lock = threading.Lock()

    def start_processes(self) -> None:
        with self._lock:
            if self._can_fork() and not self._pool.is_running:
                self._fork_workers(self._pool)

    def translate_batch(self, batch: TranslationBatch) -> list[list[Translation]]:
        """Translate `batch` in the workers, or in this process if it is small."""
        workers, lines, config = self._pool, batch.lines, self._config
        if len(lines) >= config.min_lines_per_core * self._core_count:
            self.start_processes()
        if not workers.is_running or len(lines) < config.min_parallel_lines:
            with nullcontext() if self._search_server else self._lock:
                return self._line_translator(batch)
        # Lines of similar length finish together, and the short ones come last to balance the load.
        sorted_indices = sorted(range(len(lines)), key=lambda index: -len(lines[index].text))
        tasks = list(iter_chunks(sorted_indices, config.max_task_size))
        if len(tasks) <= workers.worker_count:
            # With one contiguous task per worker, the first worker would get all the long lines.
            task_count = min(workers.worker_count, len(lines))
            tasks = [sorted_indices[offset::task_count] for offset in range(task_count)]
        task_results = workers.map_items(
            batch._replace(lines=[lines[index] for index in task]) for task in tasks
        )
        results = dict(zip(chain(*tasks), chain.from_iterable(task_results), strict=True))
        return [results[index] for index in range(len(lines))]

    def run_task(self, task: TranslationBatch | SearchRequest) -> list[Any]:
        self.start_processes()
        if self._pool.is_running:
            return next(self._pool.map_items([task]))
        with nullcontext() if self._search_server else self._lock:
            return _run_task(self._line_translator, task)

    def map_tasks(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Like `map`. On a GPU, a new pool runs `function`, since only a fork can inherit it."""
        if not self._search_server or not self._can_fork():
            yield from map(function, tasks)
            return
        workers = WorkerPool(function, self.worker_count)
        self._fork_workers(workers)
        try:
            yield from workers.map_items(tasks)
        finally:
            workers.stop_processes()

    def _can_fork(self) -> bool:
        is_worker = self._search_server and self._search_server.is_remote
        return self._core_count > 1 and self._pool.is_usable and not is_worker

    def _fork_workers(self, workers: WorkerPool[Any, Any]) -> None:
        # The workers inherit whatever a first translation loads or compiles.
        self._line_translator(
            TranslationBatch([Line("It is 5 p.m. in Oslo.", None, "neutral")], BeamSearchConfig(2))
        )
        with (
            self._search_server.accept_workers(workers.worker_count)
            if self._search_server
            else nullcontext()
        ):
            workers.start_processes()


def _run_task(line_translator: LineTranslator, task: TranslationBatch | SearchRequest) -> list[Any]:
    if isinstance(task, SearchRequest):
        return line_translator.run_search(task)
    return line_translator(task)

"""Shares one GPU among threads and forked text workers, by merging their search requests."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from multiprocessing.connection import Connection
from typing import NamedTuple

from nmtflow.decoding.batching import (
    PackedSearchFunction,
    SearchOptions,
    SearchRequest,
    run_search_request,
)
from nmtflow.decoding.engine import CONCURRENT_SEARCHES
from nmtflow.decoding.packing import PackedResults, PackedSource
from nmtflow.text.postprocessing import Hypothesis

MAX_MERGED_SENTENCES = 12_000
"""A search of this size takes no more requests, so that the other threads stay busy too."""


class _QueuedSearch(NamedTuple):
    options: SearchOptions
    sources: list[PackedSource]
    future: Future[PackedResults]


class SearchServer:
    """A SearchFunction that always runs in the process that created it."""

    def __init__(self, search_packed: PackedSearchFunction) -> None:
        self._search_packed, self._process_id = search_packed, os.getpid()
        self._threads, self._lock = ThreadPoolExecutor(CONCURRENT_SEARCHES), threading.Lock()
        self._queue: list[_QueuedSearch] = []

    @property
    def is_remote(self) -> bool:
        return os.getpid() != self._process_id

    def __call__(self, request: SearchRequest) -> list[list[Hypothesis]]:
        return run_search_request(self.search_packed, request)

    def search_packed(self, options: SearchOptions, sources: list[PackedSource]) -> PackedResults:
        if self.is_remote:
            self._worker_connection.send((options, sources))
            reply: PackedResults | Exception = self._worker_connection.recv()
            if isinstance(reply, Exception):
                raise reply
            return reply
        search = _QueuedSearch(options, sources, Future())
        with self._lock:
            self._queue.append(search)
        self._threads.submit(self._search_queued_requests)
        return search.future.result()

    @contextmanager
    def accept_workers(self, worker_count: int) -> Iterator[None]:
        """Serve up to `worker_count` processes that are forked in this context, until they exit."""
        pipes = [multiprocessing.Pipe() for _ in range(worker_count)]
        self._worker_ends = [worker_end for _, worker_end in pipes]
        self._next_worker_index = multiprocessing.get_context("fork").Value("i", 0)
        yield
        for server_end, worker_end in pipes:
            worker_end.close()
            threading.Thread(target=self._serve_worker, args=(server_end,), daemon=True).start()

    @cached_property
    def _worker_connection(self) -> Connection:
        with self._next_worker_index.get_lock():
            index: int = self._next_worker_index.value
            self._next_worker_index.value += 1
        return self._worker_ends[index]

    def _serve_worker(self, connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):
            while True:
                request = connection.recv()
                try:
                    reply: PackedResults | Exception = self.search_packed(*request)
                except Exception as error:
                    reply = error
                connection.send(reply)

    def _search_queued_requests(self) -> None:
        """Search the oldest request together with others that have the same options."""
        group: list[_QueuedSearch] = []
        sources: list[PackedSource] = []
        with self._lock:
            queue, self._queue = self._queue, []
            for search in queue:
                if search.options == queue[0].options and len(sources) < MAX_MERGED_SENTENCES:
                    group.append(search)
                    sources += search.sources
                else:
                    self._queue.append(search)
        if not group:
            return
        try:
            results = iter(self._search_packed(group[0].options, sources))
        except Exception as error:
            for search in group:
                search.future.set_exception(error)
        else:
            for search in group:
                search.future.set_result(list(islice(results, len(search.sources))))

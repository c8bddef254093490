"""Weighted fair queueing of sentences: every request gets an equal share of the workers.

Small jobs are merged into one batch. A large job is split into batches of short duration, so that
it can be interleaved with other jobs, and cancelled.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

BatchFunction = Callable[[list[Any]], list[Any]]
"""Returns one result per item. Jobs with equal functions can share a batch."""

MIN_BATCH_SIZE = 1000
"""The size of a large job's first batch. All sizes are in characters."""
MAX_BATCH_SIZE = 100_000
MAX_BATCH_GROWTH = 4
TARGET_BATCH_SECONDS = 0.2
"""A large job's batches grow until they take this long. A new request waits for one to end."""
MAX_MERGED_SIZE = 4000
MIN_MERGE_TIMEOUT, MAX_MERGE_TIMEOUT = 0.01, 0.05
"""Seconds to wait for the clients of a previous batch, whose next requests often coincide.

Within these bounds, the timeout is a quarter of the previous batch's duration.
"""


class FlowCancelledError(Exception):
    """The job's flow was cancelled before all its items were processed."""


@dataclass(eq=False)
class Flow:
    """The unit of fairness and cancellation: all the jobs of one request."""

    virtual_time: float = 0
    is_cancelled: bool = False


class _Job:
    def __init__(
        self, flow: Flow, function: BatchFunction, items: Sequence[Any], sizes: list[int]
    ) -> None:
        self.flow, self.function, self.items, self._sizes = flow, function, items, sizes
        # Items of similar size finish together, and the small ones come last to balance the load.
        self._queued_indices = sorted(range(len(items)), key=sizes.__getitem__)
        self.queued_size, self.batch_size = sum(sizes), MIN_BATCH_SIZE
        self.results: dict[int, Any] = {}
        self.future: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def get_virtual_finish_time(self) -> float:
        return self.flow.virtual_time + min(self.queued_size, self.batch_size)

    def dequeue_slice(self, min_size: float) -> "_Slice":
        """Remove the largest items from the queue until their size reaches `min_size`."""
        indices, size = [], 0
        while self._queued_indices and size < min_size:
            indices.append(self._queued_indices.pop())
            size += self._sizes[indices[-1]]
        self.queued_size -= size
        self.flow.virtual_time += size
        return _Slice(self, indices, size)

    def adapt_batch_size(self, size: int, seconds: float) -> None:
        """Aim at TARGET_BATCH_SECONDS, given that a batch of `size` took `seconds`."""
        growth = TARGET_BATCH_SECONDS / max(seconds, TARGET_BATCH_SECONDS / MAX_BATCH_GROWTH)
        self.batch_size = min(max(int(size * growth), MIN_BATCH_SIZE), MAX_BATCH_SIZE)


class _Slice(NamedTuple):
    """The items of one job in one batch."""

    job: _Job
    indices: list[int]
    size: int


_BatchFuture = asyncio.Future[list[list[Any] | Exception]]


class FairScheduler:
    """A job queue on the event loop, served by `worker_count` threads with one batch each."""

    def __init__(self, worker_count: int, observe_batch: Callable[[int, float], None]) -> None:
        """`observe_batch` receives the item count and the seconds of each finished batch."""
        self._worker_count, self._observe_batch = worker_count, observe_batch
        self._executor = ThreadPoolExecutor(worker_count)
        self._jobs: list[_Job] = []
        """The unfinished jobs, in order of arrival."""
        self._running_batches: dict[_BatchFuture, tuple[list[_Slice], float]] = {}
        """The slices and the start time of each batch."""
        self._virtual_time = 0.0
        """The total size that a flow would have been served if it had always been queued."""
        self._expected_job_count, self._merge_timeout = 0, MIN_MERGE_TIMEOUT
        self._timer: asyncio.TimerHandle | None = None

    async def map_batches(
        self, flow: Flow, function: BatchFunction, items: Sequence[Any], sizes: list[int]
    ) -> list[Any]:
        """Return the result of `function` for each of `items`, whose `sizes` must be positive."""
        if flow.is_cancelled:
            raise FlowCancelledError
        if not items:
            return []
        flow.virtual_time = max(flow.virtual_time, self._virtual_time)
        self._jobs.append(job := _Job(flow, function, items, sizes))
        self._expected_job_count = max(self._expected_job_count, len(self._jobs))
        self._start_batches()
        await job.future
        return [job.results[index] for index in range(len(items))]

    def cancel_flow(self, flow: Flow) -> None:
        """Fail the present and future jobs of `flow`. A batch that has started is not stopped."""
        flow.is_cancelled = True
        for job in [job for job in self._jobs if job.flow is flow]:
            self._finish_job(job, FlowCancelledError())

    def _start_batches(self) -> None:
        while len(self._running_batches) < self._worker_count and (
            queue := [job for job in self._jobs if job.queued_size]
        ):
            max_job_count = math.ceil(self._expected_job_count / self._worker_count)
            loop = asyncio.get_running_loop()
            if (
                len(queue) < max_job_count
                and len(self._jobs) < self._expected_job_count
                and all(job.queued_size <= job.batch_size for job in queue)
            ):
                self._timer = self._timer or loop.call_later(
                    self._merge_timeout, self._stop_waiting
                )
                return
            if self._timer:
                self._timer.cancel()
                self._timer = None
            slices = self._dequeue_batch(queue, max_job_count)
            self._virtual_time += _sum_sizes(slices) / len({job.flow for job in queue})
            batch = loop.run_in_executor(self._executor, _run_batch, slices)
            self._running_batches[batch] = slices, time.perf_counter()
            batch.add_done_callback(self._finish_batch)

    def _stop_waiting(self) -> None:
        self._timer, self._expected_job_count = None, len(self._jobs)
        self._start_batches()

    def _dequeue_batch(self, queue: list[_Job], max_job_count: int) -> list[_Slice]:
        """Return a part of the most urgent job, or all of it together with other small jobs."""
        first_job, *other_jobs = sorted(queue, key=_Job.get_virtual_finish_time)
        total_size = sum(job.queued_size for job in queue) + sum(
            _sum_sizes(slices) for slices, _ in self._running_batches.values()
        )
        slices = [
            first_job.dequeue_slice(min(first_job.batch_size, total_size / self._worker_count))
        ]
        size = slices[0].size
        for job in () if first_job.queued_size else other_jobs:
            if (
                len(slices) < max_job_count
                and job.function == first_job.function
                and job.queued_size <= min(job.batch_size, MAX_MERGED_SIZE - size)
            ):
                size += job.queued_size
                slices.append(job.dequeue_slice(job.queued_size))
        return slices

    def _finish_batch(self, batch: _BatchFuture) -> None:
        slices, start_time = self._running_batches.pop(batch)
        seconds = time.perf_counter() - start_time
        self._merge_timeout = min(max(seconds / 4, MIN_MERGE_TIMEOUT), MAX_MERGE_TIMEOUT)
        self._observe_batch(sum(len(indices) for _, indices, _ in slices), seconds)
        for (job, indices, size), results in zip(slices, batch.result(), strict=True):
            if job.future.done():
                continue
            if isinstance(results, Exception):
                self._finish_job(job, results)
                continue
            job.results.update(zip(indices, results, strict=True))
            if len(job.results) == len(job.items):
                self._finish_job(job)
            else:
                job.adapt_batch_size(size, seconds)
        self._start_batches()

    def _finish_job(self, job: _Job, error: Exception | None = None) -> None:
        self._jobs.remove(job)
        if job.future.cancelled():
            return
        if error:
            job.future.set_exception(error)
        else:
            job.future.set_result(None)


def _sum_sizes(slices: list[_Slice]) -> int:
    return sum(size for _, _, size in slices)


def _run_batch(slices: list[_Slice]) -> list[list[Any] | Exception]:
    """Return the results, or the exception, for each of `slices`. Runs in a worker thread."""
    items = [job.items[index] for job, indices, _ in slices for index in indices]
    try:
        results = iter(slices[0].job.function(items))
    except Exception as error:
        # Retry the jobs separately, so that an invalid one does not fail the others.
        return [error] if len(slices) == 1 else [_run_batch([part])[0] for part in slices]
    return [list(islice(results, len(indices))) for _, indices, _ in slices]

"""The order of batches. Each test submits its jobs before the first batch can finish."""

import asyncio
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmtflow.server import scheduler as scheduler_module
from nmtflow.server.scheduler import MIN_BATCH_SIZE, FairScheduler, Flow, FlowCancelledError

ITEM_SIZE = MIN_BATCH_SIZE // 10


@pytest.fixture(autouse=True)
def fix_batch_size(monkeypatch):
    monkeypatch.setattr(scheduler_module, "MAX_BATCH_SIZE", MIN_BATCH_SIZE)


class Harness:
    """Submits jobs whose items are letters, and records each batch as a string."""

    def __init__(self, worker_count=1):
        self.scheduler = FairScheduler(worker_count, lambda *_: None)
        self.batches = []

    def uppercase_items(self, items):
        self.batches.append("".join(items))
        if "!" in items:
            raise ValueError("invalid item")
        return [item.upper() for item in items]

    def swap_item_case(self, items):
        return self.uppercase_items(items)

    def submit_job(self, items, flow=None, function=None):
        return asyncio.ensure_future(
            self.scheduler.map_batches(
                flow or Flow(), function or self.uppercase_items, items, [ITEM_SIZE] * len(items)
            )
        )

    def run_jobs(self, *jobs):
        async def gather_jobs():
            return await asyncio.gather(*map(self.submit_job, jobs), return_exceptions=True)

        return asyncio.run(gather_jobs())


def test_small_job_overtakes_large_jobs_which_take_turns():
    harness = Harness()
    harness.run_jobs(*(letter * 50 for letter in "abcd"), "x")
    assert harness.batches[:2] == ["a" * 10, "x"]
    assert "".join(batch[0] for batch in harness.batches[2:14]) == "abcd" * 3


def test_small_jobs_share_a_batch_and_fail_independently():
    harness = Harness()
    first, second, error, fourth = harness.run_jobs("a", "b", "!", "c")
    assert (first, second, type(error), fourth) == (["A"], ["B"], ValueError, ["C"])
    assert harness.batches[:2] == ["a", "b!c"]


def test_failed_job_starts_no_more_batches():
    harness = Harness()
    [error] = harness.run_jobs("a" * 99 + "!")
    assert isinstance(error, ValueError)
    assert len(harness.batches) == 1


def test_jobs_with_different_functions_share_no_batch():
    harness = Harness()

    async def run_scenario():
        functions = [harness.uppercase_items, harness.swap_item_case] * 3
        await asyncio.gather(*map(harness.submit_job, "abcdef", [None] * 6, functions))

    asyncio.run(run_scenario())
    assert harness.batches == ["a", "bdf", "ce"]


def test_one_job_occupies_all_idle_workers():
    barrier = threading.Barrier(3, timeout=60)

    def wait_for_other_workers(items):
        barrier.wait()
        return [len(items)] * len(items)

    async def run_scenario():
        return await Harness(worker_count=3).submit_job("abcdef", function=wait_for_other_workers)

    assert asyncio.run(run_scenario()) == [2] * 6


def test_stream_of_small_jobs_does_not_starve_a_large_job():
    harness = Harness()

    async def run_scenario():
        large_job = harness.submit_job("a" * 30)

        async def run_client():
            for _ in range(200):
                if not large_job.done():
                    await harness.submit_job("x", function=harness.swap_item_case)

        await asyncio.gather(large_job, *(run_client() for _ in range(4)))

    asyncio.run(run_scenario())
    # An equal share is 30 items for each of the 4 clients.
    assert "".join(harness.batches).count("x") < 2 * 4 * 30


def test_jobs_of_one_flow_have_one_share():
    harness = Harness()

    async def run_scenario():
        flow = Flow()
        jobs = [harness.submit_job("a" * 50, flow) for _ in range(5)]
        await asyncio.gather(*jobs, harness.submit_job("b" * 50))

    asyncio.run(run_scenario())
    assert "".join(batch[0] for batch in harness.batches[1:7]) == "ababab"


def test_cancelled_flow_fails_its_queued_and_future_jobs():
    harness = Harness()

    async def run_scenario():
        flow = Flow()
        jobs = [harness.submit_job("a" * 50, flow), harness.submit_job("b", flow)]
        other_job = harness.submit_job("c")
        await asyncio.sleep(0)
        harness.scheduler.cancel_flow(flow)
        for job in (*jobs, harness.submit_job("d", flow)):
            with pytest.raises(FlowCancelledError):
                await job
        assert await other_job == ["C"]

    asyncio.run(run_scenario())
    assert harness.batches == ["a" * 10, "c"]


@pytest.mark.parametrize(("seconds", "growth"), [(0, 4), (0.1, 2), (0.4, 0.5), (60, 0.25)])
def test_batch_size_follows_the_measured_speed(monkeypatch, seconds, growth):
    monkeypatch.setattr(scheduler_module, "MAX_BATCH_SIZE", 100 * MIN_BATCH_SIZE)

    async def get_next_batch_size():
        job = scheduler_module._Job(Flow(), list, [], [])
        job.adapt_batch_size(4 * MIN_BATCH_SIZE, seconds)
        return job.batch_size

    assert asyncio.run(get_next_batch_size()) == growth * 4 * MIN_BATCH_SIZE


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(1, 3000), max_size=12), max_size=8), st.integers(1, 3))
def test_each_job_receives_its_results_in_order(size_lists, worker_count):
    jobs = [[(key, index) for index in range(len(sizes))] for key, sizes in enumerate(size_lists)]

    async def run_scenario():
        scheduler = FairScheduler(worker_count, lambda *_: None)
        return await asyncio.gather(
            *(
                scheduler.map_batches(Flow(), list, items, sizes)
                for items, sizes in zip(jobs, size_lists, strict=True)
            )
        )

    assert asyncio.run(run_scenario()) == jobs

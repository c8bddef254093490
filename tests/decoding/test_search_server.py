"""The worker processes and merged searches of the GPU path, tested with a CPU engine."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

from nmtflow import Translator
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.decoding import search_server, translation_workers
from nmtflow.decoding.cpu_engine import CpuEngine
from nmtflow.decoding.search import BeamSearchConfig
from nmtflow.distillation import retranslation
from nmtflow.utils.files import read_lines
from nmtflow.utils.parallel import iter_chunks

PAIRS = generate_synthetic_pairs("test", "en", "de")[:40]
LINES = [source for source, _ in PAIRS]


@pytest.fixture
def server_teacher(smoke, teacher, monkeypatch):
    start, process_id = CpuEngine.start_batch, os.getpid()

    def start_in_parent_only(engine, source, lengths, output_spec):
        assert os.getpid() == process_id
        if output_spec.beam_size == 7:
            raise MemoryError
        return start(engine, source, lengths, output_spec)

    monkeypatch.setattr(CpuEngine, "is_gpu", True)
    monkeypatch.setattr(CpuEngine, "start_batch", start_in_parent_only)
    worker_config = translation_workers.WorkerConfig(2, 2, 30, 4, 1, 2)
    monkeypatch.setattr(translation_workers, "GPU_WORKERS", worker_config)
    return Translator(smoke.results / "models/teacher", device="cpu", precision="fp32", threads=2)


def test_worker_hypotheses_match_single_process(teacher, server_teacher):
    options = {"n_best": 2, "terms": {"books": "Hefte"}, "alignment": True}
    expected = list(teacher.hypotheses(LINES, **options))
    assert list(server_teacher.hypotheses(LINES, **options)) == expected
    assert server_teacher._workers._pool.is_running


def test_chunks_are_retranslated_in_workers_and_reported_in_order(
    teacher, server_teacher, tmp_path
):
    chunks = enumerate(iter_chunks(PAIRS, 4))
    chunk_indices = list(retranslation.retranslate_chunks(server_teacher, chunks, 1, tmp_path))
    lines = [
        line
        for chunk_index in chunk_indices
        for line in read_lines(retranslation.get_chunk_path(tmp_path, chunk_index))
    ]
    assert lines == teacher.translate(LINES)
    assert os.getpid() not in server_teacher.map_tasks(lambda _: os.getpid(), range(4))


def test_search_error_and_worker_exit_propagate_to_caller(teacher, server_teacher):
    with pytest.raises(MemoryError):
        list(server_teacher.hypotheses(LINES, n_best=7))
    with pytest.raises(BrokenProcessPool):
        list(server_teacher.map_tasks(os._exit, [1]))
    assert server_teacher.translate(LINES) == teacher.translate(LINES)


def test_queued_requests_with_equal_options_are_merged_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(search_server, "CONCURRENT_SEARCHES", 1)
    monkeypatch.setattr(search_server, "MAX_MERGED_SENTENCES", 4)
    searched_sources, all_queued = [], threading.Event()

    def echo_sources(options, sources):
        searched_sources.append(sources)
        return sources

    server = search_server.SearchServer(echo_sources)
    server._threads.submit(all_queued.wait)
    results = []
    with ThreadPoolExecutor(5) as clients:
        for index in range(5):
            options = BeamSearchConfig(1 + index % 2), ()
            results.append(clients.submit(server.search_packed, options, [index, index + 10]))
            while len(server._queue) <= index:
                all_queued.wait(0.01)
        all_queued.set()
    assert [result.result() for result in results] == [[index, index + 10] for index in range(5)]
    assert searched_sources == [[0, 10, 2, 12], [1, 11, 3, 13], [4, 14]]

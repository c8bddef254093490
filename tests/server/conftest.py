"""The application on a loopback port, with fake translators whose batches a test can block."""

import re
import threading
from types import SimpleNamespace

import pytest
import requests
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from nmtflow.server.app import create_app
from nmtflow.server.listen import bind_socket, get_server_url
from nmtflow.text.politeness import POLITENESS_TOKENS
from nmtflow.translator import Translation


class FakeTranslator:
    """Uppercases text. A batch is recorded, and then waits until `unblocked` is set."""

    worker_count = 1

    def __init__(self, source, target, special_tokens=()):
        self.source, self.target = source, target
        self.text_processor = SimpleNamespace(trained_special_tokens=set(special_tokens))
        self.batches, self.lines, self.unblocked = [], [], threading.Event()
        self.unblocked.set()

    def translate_in_worker(self, lines, n_best, alignment):
        self.lines += lines
        self._run_batch([line.text for line in lines])
        return [self._build_n_best(line.text) for line in lines]

    def translate_long_line(self, line, n_best, alignment, map_batches):
        sentences = line.text.split(". ")
        map_batches(
            lambda indices: self._run_batch([sentences[index] for index in indices]),
            [len(sentence) // 4 + 1 for sentence in sentences],
        )
        return self._build_n_best(line.text)

    def _run_batch(self, texts):
        self.batches.append(texts)
        self.unblocked.wait()
        if "crash" in texts:
            raise RuntimeError("crash")
        return texts

    def _build_n_best(self, text):
        links = [(word.span(), word.span()) for word in re.finditer(r"\S+", text)]
        return [Translation(text.upper(), 0, links)]


class FakeServer:
    def __init__(self, url, translators):
        self.url, self.translators, self.translator = url, translators, translators[0]

    def post_text(self, q, **fields):
        query = {"q": q, "source": "en", "target": "de"} | fields
        return requests.post(f"{self.url}/translate", json=query)

    def list_samples(self):
        families = text_string_to_metric_families(requests.get(f"{self.url}/metrics").text)
        return [sample for family in families for sample in family.samples]

    def get_metric(self, name, **labels):
        return sum(
            sample.value
            for sample in self.list_samples()
            if sample.name == f"nmtflow_{name}" and labels.items() <= sample.labels.items()
        )

    def count_abandoned_requests(self):
        return self.get_metric("request_duration_seconds_count", status="499")


@pytest.fixture
def server():
    translators = [
        FakeTranslator("en", "de"),
        FakeTranslator("fr", "de", POLITENESS_TOKENS.values()),
    ]
    listener = bind_socket("127.0.0.1", 0)
    fake_server = FakeServer(get_server_url(listener), translators)
    config = uvicorn.Config(create_app(translators), log_config=None, ws="none")
    uvicorn_server = uvicorn.Server(config)
    thread = threading.Thread(target=uvicorn_server.run, args=([listener],))
    thread.start()
    yield fake_server
    fake_server.translator.unblocked.set()
    uvicorn_server.should_exit = True
    thread.join()

"""The HTTP API with fake translators: encodings, files, cancellation, overload and metrics."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
import requests
from project import wait_until
from starlette.exceptions import HTTPException

from nmtflow.server import downloads, queries, service
from nmtflow.server.scheduler import MIN_BATCH_SIZE

PAIR = {"source": "en", "target": "de"}
FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}
SENTENCES = [f"This is the sentence with the number {index}." for index in range(1000)]


def post_file(server, name, content, **fields):
    return requests.post(
        f"{server.url}/translate_file", data=PAIR | fields, files={"file": (name, content)}
    )


@pytest.mark.parametrize("encoded_text", ["café 😀", "caf%C3%A9+%F0%9F%98%80", "café%20😀"])
def test_form_fields_are_decoded_as_utf8(server, encoded_text):
    body = f"q={encoded_text}&source=en&target=de".encode()
    response = requests.post(f"{server.url}/translate", body, headers=FORM_HEADERS)
    assert response.json() == {"translatedText": "CAFÉ 😀"}


@pytest.mark.parametrize("body", [b"target=de&q=caf\xe9", b"target=de&q=caf%E9"])
def test_form_in_another_encoding_is_refused(server, body):
    response = requests.post(f"{server.url}/translate", body, headers=FORM_HEADERS)
    assert (response.status_code, "UTF-8" in response.json()["error"]) == (400, True)


def test_null_fields_have_their_defaults(server):
    response = server.post_text("a", format=None, alternatives=None, glossary=None, api_key=None)
    assert response.json() == {"translatedText": "A"}


def test_glossary_is_read_from_json_forms_and_uploads(server):
    terms = {"door": "Tür"}
    server.post_text("a", glossary=terms)
    requests.post(f"{server.url}/translate", PAIR | {"q": "a", "glossary": json.dumps(terms)})
    post_file(server, "a.txt", "a", glossary=json.dumps(terms))
    assert [line.terms for line in server.translator.lines] == [terms] * 3
    assert "glossary: " in server.post_text("a", glossary="door").json()["error"]


def test_untrained_politeness_is_refused(server):
    assert "Supported values: neutral." in server.post_text("a", politeness="formal").text
    assert server.post_text("a", source="fr", politeness="formal").ok


def test_internal_error_is_json_and_leaves_the_server_healthy(server):
    response = server.post_text("crash")
    assert (response.status_code, list(response.json())) == (500, ["error"])
    assert server.post_text("a").ok
    assert requests.get(f"{server.url}/health").json() == {"status": "ok"}


def test_translated_file_is_downloaded_from_an_unguessable_url(server):
    urls = [
        post_file(server, "C:\\notes/mé #1.html", "<p>Café</p>").json()["translatedFileUrl"]
        for _ in range(2)
    ]
    assert urls[0] != urls[1]
    assert re.fullmatch(rf"{server.url}/download_file/\w{{32}}\.m%C3%A9__1_de\.html", urls[0])
    response = requests.get(urls[0])
    assert response.content.decode() == "<p>CAFÉ</p>"
    assert re.fullmatch(
        "attachment; .*''m%C3%A9__1_de.html", response.headers["content-disposition"]
    )
    assert requests.get(urls[0].replace("download_file/", "download_file/0")).status_code == 404
    settings = requests.get(f"{server.url}/frontend/settings").json()
    assert settings["filesTranslation"] and ".html" in settings["supportedFilesFormat"]


def test_source_language_of_a_file_is_detected(server):
    text = "Le chauffeur répare la porte de la maison."
    assert post_file(server, "a.html", f"<p>{text}</p>", source="auto").ok
    assert [translator.batches for translator in server.translators] == [[], [[text]]]


def test_invalid_upload_returns_status_and_cause(server, monkeypatch):
    monkeypatch.setattr(queries, "MAX_UPLOAD_BYTES", 1000)
    for response, status, message in (
        (post_file(server, "a.pdf", "%PDF"), 400, "a.pdf"),
        (post_file(server, "a.xlf", "<xliff"), 400, "a.xlf"),
        (post_file(server, "a.txt", "a", target=""), 400, "target: "),
        (post_file(server, "a.txt", "a" * 1001), 413, "1,000 bytes"),
        (requests.post(f"{server.url}/translate_file", PAIR | {"file": "a"}), 400, "file must be"),
    ):
        assert response.status_code == status
        assert message in response.json()["error"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_STORED_BYTES", 25), ("MAX_STORED_FILES", 2)])
def test_oldest_download_is_evicted_at_the_limit(monkeypatch, limit, value):
    monkeypatch.setattr(downloads, limit, value)
    store = downloads.DownloadStore()

    async def add_files():
        return [store.add_file("a.txt", "de", bytes(10)) for _ in range(3)]

    oldest_key, *keys = asyncio.run(add_files())
    assert [store.build_response(key).body for key in keys] == [bytes(10)] * 2
    with pytest.raises(HTTPException, match="404"):
        store.build_response(oldest_key)


def test_download_expires_without_further_uploads(server, monkeypatch):
    monkeypatch.setattr(downloads, "RETENTION_SECONDS", 0)
    url = post_file(server, "a.txt", "a").json()["translatedFileUrl"]
    wait_until(lambda: server.get_metric("stored_bytes") == 0)
    assert "expired" in requests.get(url).json()["error"]


@pytest.mark.parametrize(
    ("route", "arguments"),
    [
        ("translate", {"json": PAIR | {"q": SENTENCES}}),
        ("translate", {"json": PAIR | {"q": " ".join(SENTENCES)}}),
        ("translate", {"json": PAIR | {"q": "<p>".join(SENTENCES), "format": "html"}}),
        ("translate", {"json": PAIR | {"q": " ".join(SENTENCES), "format": "html"}}),
        ("translate", {"json": PAIR | {"q": SENTENCES, "format": "html"}}),
        ("translate_file", {"data": PAIR, "files": {"file": ("a.txt", "\n".join(SENTENCES))}}),
    ],
    ids=["list", "line", "page", "html line", "html list", "file"],
)
def test_abandoned_request_stops_after_its_running_batch(server, route, arguments):
    translator = server.translator
    translator.unblocked.clear()
    request = requests.Request("POST", f"{server.url}/{route}", **arguments).prepare()
    connection = HTTPConnection(server.url.removeprefix("http://"))
    connection.request("POST", request.path_url, request.body, request.headers)
    wait_until(lambda: translator.batches)
    connection.close()
    wait_until(server.count_abandoned_requests)
    translator.unblocked.set()
    assert server.post_text("next").ok
    assert translator.batches[1:] == [["next"]]
    assert sum(map(len, translator.batches[0])) < 2 * MIN_BATCH_SIZE
    assert server.get_metric("pending_requests") == server.get_metric("pending_files") == 0


@pytest.fixture
def lower_limits(monkeypatch):
    monkeypatch.setattr(service, "MAX_PENDING_REQUESTS", 2)
    monkeypatch.setattr(service, "MAX_PENDING_CHARACTERS", 3000)
    monkeypatch.setattr(service, "MAX_PENDING_FILES", 0)


def test_overload_returns_503_while_pending_requests_complete(lower_limits, server):
    server.translator.unblocked.clear()
    with ThreadPoolExecutor() as pool:
        try:
            admitted = [pool.submit(server.post_text, "a" * 3000)]
            wait_until(lambda: server.get_metric("pending_requests") == 1)
            refused = [server.post_text("a" * 3000), post_file(server, "a.txt", "a")]
            admitted.append(pool.submit(server.post_text, "Short requests still get in."))
            wait_until(lambda: server.get_metric("pending_requests") == 2)
            refused.append(server.post_text("a"))
        finally:
            server.translator.unblocked.set()
    assert {(response.status_code, response.headers["retry-after"]) for response in refused} == {
        (503, "1")
    }
    assert all(future.result().ok for future in admitted)
    assert server.post_text("a" * 3000).ok


def test_metrics_count_the_work_and_take_no_label_from_a_request(server):
    server.post_text(["one", "two"], source="en-GB")
    server.post_text("a", target="secret")
    for path in ("secret", "download_file/secret", "frontend/secret"):
        requests.get(f"{server.url}/{path}")
    assert server.get_metric("translated_characters_total", **PAIR) == 6
    assert server.get_metric("batch_items_sum", **PAIR) == 2
    for route, status in (("/translate", "200"), ("/translate", "400"), ("other", "404")):
        assert server.get_metric("request_duration_seconds_count", route=route, status=status) == 1
    assert not re.search("secret|GB", str(server.list_samples()))

import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from libretranslatepy import LibreTranslateAPI
from project import NMTFLOW, run_nmtflow

from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.server.session import MAX_UNSPLIT_LENGTH

pytestmark = pytest.mark.xdist_group("server")
SOURCE_LINE, TARGET_LINE = "The driver repairs the door.", "Der Fahrer repariert die Tür."
QUERY = {"q": SOURCE_LINE, "source": "en", "target": "de"}


@pytest.fixture(scope="module")
def url(smoke):
    options = ["--port=0", "--threads=2", "--device=cpu", "--precision=fp32"]
    command = [*NMTFLOW, "serve", smoke.results / "models/teacher", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            yield address
        finally:
            server.send_signal(signal.SIGTERM)
        assert "Traceback" not in server.stderr.read()


def post_translation(url, **query):
    return requests.post(f"{url}/translate", json=QUERY | query)


def test_libretranslate_client_is_compatible(url):
    client = LibreTranslateAPI(url, api_key="ignored")
    assert client.translate(SOURCE_LINE, "en", "de") == TARGET_LINE
    assert {language["code"]: language["targets"] for language in client.languages()} == {
        "en": ["de"],
        "de": [],
    }
    assert client.detect(TARGET_LINE)[0]["language"] == "de"


def test_json_form_query_string_and_multipart_are_equivalent(url):
    parts = {name: (None, value) for name, value in QUERY.items()}
    for request_arguments in (
        {"json": QUERY},
        {"data": QUERY},
        {"params": QUERY},
        {"files": parts},
    ):
        assert requests.post(f"{url}/translate", **request_arguments).json() == {
            "translatedText": TARGET_LINE
        }


def test_lists_alternatives_html_and_terms_are_supported(url):
    result = post_translation(
        url,
        q=[f"{SOURCE_LINE}\n\n{SOURCE_LINE}", ""],
        source="auto",
        target="de-DE",
        alternatives=2,
    ).json()
    assert result["translatedText"] == [f"{TARGET_LINE}\n\n{TARGET_LINE}", ""]
    assert (len(result["alternatives"][0]), result["detectedLanguage"][0]["language"]) == (2, "en")
    page = "<p>{}</p><script>the door</script>"
    assert post_translation(url, q=page.format(SOURCE_LINE), format="html").json()[
        "translatedText"
    ] == page.format(TARGET_LINE)
    assert "Pforte" in post_translation(url, terms={"door": "Pforte"}).json()["translatedText"]


def test_concurrent_responses_match_their_requests(url):
    lines = [source for source, _ in generate_synthetic_pairs("test", "en", "de")[:48]]
    lines = [f"{line} X{index}Y7" for index, line in enumerate(lines)]
    with ThreadPoolExecutor(16) as pool:
        translations = pool.map(
            lambda line: post_translation(url, q=line).json()["translatedText"], lines
        )
    assert all(f"X{index}Y7" in translation for index, translation in enumerate(translations))


def test_long_text_is_translated_as_by_the_translator(url, teacher):
    lines = [source for source, _ in generate_synthetic_pairs("test", "en", "de")[:120]]
    text = f'<b>{" ".join(lines[:100])}</b> "{" ".join(lines[100:])}"\n- {SOURCE_LINE}'
    assert len(text) > MAX_UNSPLIT_LENGTH
    terms = {"door": "Pforte"}
    result = post_translation(url, q=[SOURCE_LINE, text], terms=terms, alignment=True).json()
    expected = [
        best for [best] in teacher.hypotheses([SOURCE_LINE, text], 1, terms, alignment=True)
    ]
    assert result["translatedText"] == [best.text for best in expected]
    assert result["alignment"][1] == [
        [*source, *target] for source, target in expected[1].alignment
    ]


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ({"q": None}, 400, "q: "),
        ({"q": "\ud800"}, 400, "Invalid request"),
        ({"target": "fr"}, 400, "en to fr is not supported. Supported pairs: en to de"),
        ({"alternatives": 99}, 400, "alternatives: "),
        ({"q": "x" * 100_001}, 413, "100,001 characters; the limit is 100,000"),
        ({"q": ["x"] * 2001}, 413, "2,001 texts"),
        ({"q": "x" * 3_000_000}, 413, "Send the text in parts"),
    ],
)
def test_invalid_request_returns_status_and_cause(url, query, status, message):
    response = post_translation(url, **query)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_loopback_server_rejects_foreign_host_and_origin(url):
    assert requests.get(f"{url}/languages", headers={"Host": "example.org"}).status_code == 400
    response = requests.get(f"{url}/languages", headers={"Origin": "https://example.org"})
    assert "access-control-allow-origin" not in response.headers


def test_port_in_use_is_reported_before_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = run_nmtflow("serve", "model", "--port", listener.getsockname()[1], check=False)
    assert "already in use. Change --host or --port" in process.stderr

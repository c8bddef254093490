import gzip
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nmtflow.config.data import ReaderConfig
from nmtflow.corpus.download import fetch_dataset
from nmtflow.corpus.read import read_units
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.stages.read import read_evaluation_set
from nmtflow.utils.errors import UserError

ENGLISH_GZIP, GERMAN_GZIP = gzip.compress(b"Hello\n"), gzip.compress(b"Hallo\n")


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


MOSES_ZIP = build_zip({"Books.de-en.en": "Hello\n", "Books.de-en.de": "Hallo\n"})
RESPONSE_BODIES = {
    "/train.en.gz": ENGLISH_GZIP,
    "/train.de": b"Hallo\n",
    "/both.tsv": b"Hello\tHallo\n",
    "/dropped.tsv": b"Hello\tHallo\n",
    "/cut.tsv.gz": GERMAN_GZIP[:-6],
    "/export.v2": b"Hello\tHallo\n",
    "/download.php?id=7": MOSES_ZIP,
    "/references.zip": build_zip(
        {
            name: f'<doc docid="1">\n<seg id="1">{text}</seg>\n</doc>\n'
            for name, text in (("en", "Hello"), ("de0", "Hallo"), ("de1", "Guten Tag"))
        }
    ),
    "/OPUS-Books/v1/moses/de-en.txt.zip": MOSES_ZIP,
    "/OPUS-Films/v1/moses/pt_br-zh_cn.txt.zip": build_zip(
        {"F.pt_br": "Olá\n", "F.zh_cn": "你好\n"}
    ),
}


class CorpusRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = RESPONSE_BODIES.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body) + 9 * ("dropped" in self.path)))
        if "?" in self.path:
            self.send_header("Content-Disposition", 'attachment; filename="../de-en.txt.zip"')
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server_url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("nmtflow.corpus.http_transfer.RETRY_DELAYS_SECONDS", (0,))
    with ThreadingHTTPServer(("127.0.0.1", 0), CorpusRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("NMTFLOW_OPUS", f"http://127.0.0.1:{server.server_port}")
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def fetch_and_read_pairs(path, output_directory, checksum=None):
    fetch_dataset(path, checksum, "en", "de", output_directory)
    return [
        unit[:2]
        for unit in read_units(sorted(output_directory.iterdir()), "en", "de", ReaderConfig())
    ]


@pytest.mark.parametrize(
    "path", ["{}/train", "{}/both.tsv", "{}/download.php?id=7", "opus:Books/v1"]
)
def test_dataset_is_fetched_by_url_or_opus_name(server_url, tmp_path, path):
    assert fetch_and_read_pairs(path.format(server_url), tmp_path) == [("Hello", "Hallo")]


def test_test_set_is_fetched_by_sacrebleu_name(server_url, tmp_path, monkeypatch):
    from sacrebleu.dataset import DATASETS, PlainTextDataset

    files = {"en-de": ["Books.de-en.en", "Books.de-en.de"]}
    archive_urls = [f"{server_url}/OPUS-Books/v1/moses/de-en.txt.zip"]
    dataset = PlainTextDataset(
        "books", data=archive_urls, md5=[hashlib.md5(MOSES_ZIP).hexdigest()], langpairs=files
    )
    monkeypatch.setitem(DATASETS, "books", dataset)
    assert fetch_and_read_pairs("sacrebleu:books", tmp_path) == [("Hello", "Hallo")]


def test_all_references_of_a_sacrebleu_set_are_kept(server_url, tmp_path, monkeypatch):
    from sacrebleu.dataset import DATASETS, FakeSGMLDataset

    files = {"en-de": ["en", "de0", "de1"]}
    dataset = FakeSGMLDataset("books", data=[f"{server_url}/references.zip"], langpairs=files)
    monkeypatch.setitem(DATASETS, "books", dataset)
    directories = [tmp_path / name for name in ("files", "partial", "read")]
    files_directory, partial_directory, output_directory = directories
    fetch_dataset("sacrebleu:books", None, "en", "de", files_directory, partial_directory)
    settings = {"pair": "en-de", "reading": {}, "check_language": False}
    inputs, labels = {"download": files_directory}, {"dataset": "test.books"}
    read_evaluation_set(StageContext(settings, inputs, output_directory, tmp_path, labels))
    assert (output_directory / "pairs.tsv").read_text() == "Hello\tHallo\n"
    assert (output_directory / "references.tsv").read_text() == "Guten Tag\n"


def test_opus_corpus_with_lowercase_regional_codes_is_found(server_url, tmp_path):
    fetch_dataset("opus:Films/v1", None, "zh-CN", "pt_BR", tmp_path)
    (unit,) = read_units(list(tmp_path.iterdir()), "zh-CN", "pt_BR", ReaderConfig())
    assert unit[:2] == ("你好", "Olá")


def test_url_with_an_unknown_suffix_is_one_file(server_url, tmp_path):
    fetch_dataset(f"{server_url}/export.v2", None, "en", "de", tmp_path)
    (unit,) = read_units(list(tmp_path.iterdir()), "en", "de", ReaderConfig(format="tsv"))
    assert unit[:2] == ("Hello", "Hallo")


def test_file_in_the_output_directory_is_kept_if_it_matches_its_checksum(server_url, tmp_path):
    (tmp_path / "0-train.en.gz").write_bytes(gzip.compress(b"Hi\n"))
    assert fetch_and_read_pairs(f"{server_url}/train", tmp_path) == [("Hi", "Hallo")]
    checksums = [hashlib.sha256(body).hexdigest() for body in (ENGLISH_GZIP, b"Hallo\n")]
    assert fetch_and_read_pairs(f"{server_url}/train", tmp_path, checksums) == [("Hello", "Hallo")]


def test_checksum_mismatch_is_rejected(server_url, tmp_path):
    with pytest.raises(UserError, match="does not match its checksum"):
        fetch_and_read_pairs(f"{server_url}/both.tsv", tmp_path, "0" * 64)
    assert fetch_and_read_pairs(
        f"{server_url}/both.tsv", tmp_path, hashlib.sha256(RESPONSE_BODIES["/both.tsv"]).hexdigest()
    )


@pytest.mark.parametrize("name", ["dropped.tsv", "cut.tsv.gz", "absent"])
def test_failed_download_leaves_no_files(server_url, tmp_path, name):
    with pytest.raises(UserError, match=name):
        fetch_and_read_pairs(f"{server_url}/{name}", tmp_path)
    assert not list(tmp_path.iterdir())

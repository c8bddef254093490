import zipfile

import numpy as np
import pytest
from xopen import xopen

from nmtflow.corpus import size

LINE_COUNT = 20_000
TEXT = b"".join(
    b"line %d\n" % n for n in np.random.default_rng(1).integers(10**12, size=LINE_COUNT)
)


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz", ".zst", ".bz2"])
def test_size_is_extrapolated_from_the_start_of_each_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(size, "MIN_SAMPLE_BYTES", 100_000)
    paths = [tmp_path / f"corpus.{language}{suffix}" for language in ("en", "de")]
    for path in paths:
        with xopen(path, "wb", threads=0) as file:
            file.write(TEXT)
    expected = (LINE_COUNT, 2 * len(TEXT))
    assert size.estimate_corpus_size(paths, "text") == pytest.approx(expected, rel=0.4)


def test_size_of_an_archive_is_that_of_its_two_sides(tmp_path):
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (("a.en", TEXT), ("a.de", TEXT), ("README", b"Hello\n")):
            archive.writestr(name, content)
    actual = size.estimate_corpus_size([tmp_path / "corpus.zip"], "text")
    assert actual == (LINE_COUNT, 2 * len(TEXT))


@pytest.mark.parametrize("name", ["corpus.zip", "corpus.tsv.gz"])
@pytest.mark.parametrize("content", [b"", b"\x1f\x8b broken"])
def test_corrupt_file_is_left_for_its_reader_to_report(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert size.estimate_corpus_size([tmp_path / name], "tsv").pair_count == 0

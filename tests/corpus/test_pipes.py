import gzip
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from project import run_nmtflow

from nmtflow.corpus.formats.parallel_text import read_parallel_files
from nmtflow.corpus.terms import read_terms
from nmtflow.corpus.text_file import TextFile


@pytest.mark.parametrize(
    "content",
    [
        b"fr,en\nrive,bank\n",
        "bank\trive\n".encode("utf-16"),
        gzip.compress(b'[{"en": "bank", "fr": "rive"}]', mtime=0),
        b'<tbx><termEntry><langSet lang="en"><term>bank</term></langSet><langSet lang="fr"><term>rive</term></langSet></termEntry></tbx>',
    ],
    ids=["csv", "utf-16", "gzip", "tbx"],
)
def test_format_of_anonymous_pipe_is_inferred_from_its_content(content):
    read_descriptor, write_descriptor = os.pipe()
    with ExitStack() as stack:
        stack.callback(os.close, read_descriptor)
        with os.fdopen(write_descriptor, "wb") as pipe:
            pipe.write(content)
        for _ in range(2):
            assert read_terms(Path(f"/dev/fd/{read_descriptor}"), "en", "fr") == {"bank": "rive"}


def test_two_named_pipes_with_one_writer_are_read(tmp_path):
    for name in "ab":
        os.mkfifo(tmp_path / name)
    with subprocess.Popen("seq 50000 | tee a > b", shell=True, cwd=tmp_path):
        units = list(read_parallel_files(TextFile(tmp_path / "a"), TextFile(tmp_path / "b")))
    assert (len(units), units[-1][:2]) == (50000, ("50000", "50000"))


def test_corpus_command_reads_standard_input():
    result = run_nmtflow("corpus", "/dev/stdin", "--pair", "en-de", text="de,en\nHund,dog\n")
    assert result.stdout == "dog\tHund\n"

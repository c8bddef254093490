import gzip
import os
import pty
import subprocess
import termios

import pytest
from project import NMTFLOW, run_nmtflow

SOURCE_LINE, TARGET_LINE = "The driver repairs the door.", "Der Fahrer repariert die Tür."


def test_file_translation_shows_progress_on_terminal(smoke, tmp_path):
    (tmp_path / "in.txt").write_text(f"{SOURCE_LINE}\r\n\r\n" * 20, "utf-16", newline="")
    master_descriptor, terminal_descriptor = pty.openpty()
    termios.tcsetwinsize(terminal_descriptor, (24, 80))
    command = [
        *NMTFLOW,
        "translate",
        smoke.results / "models/teacher",
        "-i",
        "in.txt",
        "-o",
        "out.gz",
    ]
    subprocess.run(command, cwd=tmp_path, stderr=terminal_descriptor, check=True)
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()).decode() == f"{TARGET_LINE}\n\n" * 20
    assert b"40/40" in os.read(master_descriptor, 1 << 16)


def test_document_is_translated_from_standard_input(smoke):
    page = "<!-- x --><p id=a>{}</p>"
    result = run_nmtflow(
        "translate",
        smoke.results / "models/teacher",
        "--format",
        "html",
        text=page.format(SOURCE_LINE),
    )
    assert result.stdout == page.format(TARGET_LINE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i a.html -o ./a.html", "would overwrite the input"),
        ("-i a.pdf", "the PDF format is not supported. Save it as DOCX"),
        ("-i a.docx -o a.html", "not a valid DOCX archive"),
        ("a.html", "To translate it: --input a.html"),
        ("-i a.html --format xliff -o a.docx", "not well-formed XML"),
    ],
)
def test_invalid_arguments_leave_files_unchanged(smoke, tmp_path, arguments, message):
    for name in ("a.html", "a.docx"):
        (tmp_path / name).write_text("<p>kept")
    model = smoke.results / "models/teacher"
    assert (
        message
        in run_nmtflow("translate", model, *arguments.split(), cwd=tmp_path, check=False).stderr
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["<p>kept"] * 2

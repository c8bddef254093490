"""Alignment with fast_align, which runs in a separate Python environment."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nmtflow.alignment.links import Links, parse_links
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_lines, write_lines

FAST_ALIGN_SCRIPT = Path(__file__).with_name("fast_align_program.py")


def run_fast_align(
    pairs: Iterable[tuple[Sequence[str], Sequence[str]]],
    model_directory: Path,
    temporary_directory: Path,
    learn: bool,
) -> Iterator[Links]:
    """Yield each pair's links. With `learn`, first train `model_directory` on `pairs`."""
    python = shutil.which("python") or "python3"
    if subprocess.run(
        [python, "-c", "import systran_align"], capture_output=True, check=False
    ).returncode:
        raise UserError(
            "`aligner: fast_align` needs its conda environment. Run with `--sdm conda`, as in "
            "`nmtflow run -- --sdm conda`."
        )
    corpus_path, links_path = temporary_directory / "corpus.txt", temporary_directory / "links.txt"
    write_lines(
        corpus_path,
        (f"{_format_sentence(source)} ||| {_format_sentence(target)}" for source, target in pairs),
    )
    model_directory.mkdir(parents=True, exist_ok=True)
    command = [
        python,
        "-I",
        FAST_ALIGN_SCRIPT,
        corpus_path,
        model_directory,
        links_path,
        *(["learn"] if learn else []),
    ]
    process = subprocess.run(
        list(map(str, command)), stderr=subprocess.PIPE, text=True, check=False
    )
    if process.returncode:
        raise UserError(
            f"fast_align failed with code {process.returncode}: {process.stderr[-500:]}"
        )
    return map(parse_links, read_lines(links_path))


def _format_sentence(words: Sequence[str]) -> str:
    """Escape `words` for fast_align, which splits lines at ||| and aborts on an empty side."""
    return " ".join(words).lower().replace("|", "¦") or "¦"

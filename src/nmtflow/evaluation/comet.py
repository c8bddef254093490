"""COMET scoring in a subprocess. COMET requires an older NumPy, so it has its own environment."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean

from nmtflow.corpus.stored_corpus import replace_line_breaks
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json, write_lines

INSTALL_COMMAND = 'pipx install unbabel-comet && pipx inject unbabel-comet "setuptools<81"'


def find_comet_executable() -> str:
    if not (executable := shutil.which("comet-score")):
        raise UserError(f"comet-score is not on PATH. Install it with: {INSTALL_COMMAND}")
    return executable


def compute_comet_score(
    model: str,
    sources: Sequence[str],
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    device: str = "cpu",
) -> float:
    """Return 100 times the mean COMET score of the lines, each averaged over its references.

    A blank reference is a missing one, unless the line has no other.
    """
    references_by_line = [
        [text for text in texts if text.strip()] or texts[:1]
        for texts in zip(*references, strict=True)
    ]
    rows = [
        (source, hypothesis, text)
        for source, hypothesis, texts in zip(sources, hypotheses, references_by_line, strict=True)
        for text in texts
    ]
    scores = iter(_score_rows(model, rows, device))
    return round(100 * fmean(fmean(islice(scores, len(texts))) for texts in references_by_line), 2)


def download_comet_model(model: str) -> None:
    """Fill COMET's cache. Only loading `model` reveals which encoder's files it needs too."""
    _score_rows(model, [("a", "a", "a")], "cpu")


def _score_rows(model: str, rows: Sequence[tuple[str, str, str]], device: str) -> list[float]:
    """Return the score of each (source, hypothesis, reference)."""
    command = [find_comet_executable(), f"--model={model}", "--gpus", str(int(device == "cuda"))]
    with tempfile.TemporaryDirectory() as temporary_directory:
        for column, option in enumerate(("--sources", "--translations", "--references")):
            path = Path(temporary_directory, option.lstrip("-"))
            write_lines(path, (replace_line_breaks(row[column]) for row in rows))
            command += [option, str(path)]
        result_path = Path(temporary_directory, "scores.json")
        command += ["--quiet", "--only_system", "--to_json", str(result_path)]
        # Try the cache alone first: on a node without a network, each request would time out.
        for environment in (os.environ | {"HF_HUB_OFFLINE": "1"}, None):
            process = subprocess.run(
                command, capture_output=True, errors="replace", env=environment
            )
            if not process.returncode:
                (row_scores,) = read_json(result_path).values()
                return [row["COMET"] for row in row_scores]
    cause = process.stderr.strip().rpartition("\n")[2]
    raise UserError(f"comet-score failed with the model {model}: {cause}")

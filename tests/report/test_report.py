import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from lxml import html

from nmtflow.report.index import write_index
from nmtflow.report.provenance import Provenance


def test_url_credentials_are_redacted():
    provenance = Provenance({"path": "https://me:secret@example.org/a.tmx?token=secret"}, {}, {})
    assert provenance.format_config() == "path: https://example.org/a.tmx\n"


def test_results_contain_all_metrics_and_sections(smoke):
    scores = pd.read_csv(smoke.results / "scores.tsv", sep="\t").set_index("model")
    assert scores.loc["lstm", "compared_with"] == "teacher"
    assert scores.bleu_delta["lstm"] == pytest.approx(
        scores.bleu["lstm"] - scores.bleu["teacher"], abs=0.011
    )
    assert scores.bleu_p["lstm"] < 0.05
    assert 1 < scores.perplexity["teacher"] < scores.perplexity["lstm"]
    assert (scores[["ter", "bleu_ci", "number_accuracy", "megabytes"]] > 0).all(axis=None)
    page = (smoke.results / "report.html").read_text()
    for title in ("Corpus statistics", "Learning curves", "simplifies", "Time per stage", "XXH3"):
        assert title in page


def test_index_skips_corrupt_summary_and_is_not_rewritten(smoke, tmp_path):
    for pair in ("en-de", "en-fr"):
        (tmp_path / pair).mkdir()
        shutil.copy(smoke.results / "summary.json", tmp_path / pair)
    (tmp_path / "en-fr/summary.json").write_text("{")
    write_index(tmp_path)
    before = (tmp_path / "index.html").stat()
    write_index(tmp_path)
    assert (tmp_path / "index.html").stat().st_ino == before.st_ino
    assert (tmp_path / "index.html").read_text().count("/report.html") == 1


def test_displayed_command_translates(smoke):
    page = html.fromstring((smoke.results / "report.html").read_text("utf-8"))
    assert page.findtext(".//h2") == "Use teacher"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = page.get_element_by_id("command").text_content()
    output = subprocess.check_output(command, shell=True, cwd=smoke.directory, env=environment)
    assert len(output.split()) > 2 and output.count(b"\n") == 1

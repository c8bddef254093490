"""Score filters, a teacher that is a command, and `compare`, through the command line."""

import gzip
import re
import shlex
import sys

import pytest

PYTHON = shlex.quote(sys.executable)
SCORE_SCRIPT = "import sys\nfor line in sys.stdin:\n    print(len(line.split('\\t')[0]))\n"


def read_dropped_sources(project, corpus, reason):
    with gzip.open(project.results / f"dropped/{corpus}.tsv.gz", "rt", encoding="utf-8") as file:
        return [row.split("\t")[1] for row in file if row.startswith(f"{reason}\t")]


@pytest.mark.slow
def test_commands_filter_translate_and_are_cached(project):
    (project.directory / "score.py").write_text(SCORE_SCRIPT)
    length_filter = {"command": f"{PYTHON} score.py", "min_score": 30}
    project.update_config(
        pairs={"en-de": {"corpora": {"second": {"clean": {"score_filters": {"size": length_filter}}}}}},
        teacher={"command": "test -e ready || { echo no quota >&2; exit 3; }; awk '{print toupper($0)}'"},
        distill={"score_filters": {"quality": length_filter | {"min_score": 35}}},
    )  # fmt: skip
    project.write_site(rules={"train": {"threads": 1}, "score": {"shards": 2}})
    failed = project.run_nmtflow("run", "en-de/teacher", check=False)
    assert failed.returncode
    assert re.search(r"exited with status 3 .* line 1 of test.news.*\n  no quota", failed.stderr)

    (project.directory / "ready").touch()
    assert "score.size@second.1-of-2" in project.run_workflow()
    sources = (project.results / "automatic/A.en").read_text()
    assert (project.results / "automatic/A.de").read_text() == sources.upper()
    test_sources = (project.directory / "data/test.en").read_text()
    assert (project.results / "translations/teacher/news.de").read_text() == test_sources.upper()
    assert not (project.results / "models/teacher").exists()
    assert max(map(len, read_dropped_sources(project, "second", "size"))) < 30
    short_sources = [line for line in sources.splitlines() if len(line) < 35]
    assert read_dropped_sources(project, "A@distill", "quality") == short_sources != []
    page = (project.results / "report.html").read_text()
    assert "<td>size</td>" in page
    assert "<td>quality</td>" in page

    comparison = project.run_nmtflow("compare", "en-de").stdout
    assert "distill.score_filters.quality.min_score: unset (now 35.0)" in comparison
    assert "clean.score_filters.size.min_score: unset (now 30.0) in second" in comparison
    assert "model: from the rule train (now test -e ready" in comparison

    changes = ["--set", "distill.score_filters.quality.min_score=40", "--set", "distill.beam=3"]
    status = project.run_nmtflow("status", *changes).stdout
    assert re.findall(r"stale +(\S+)", status) == ["threshold.A@distill"]
    (project.directory / "score.py").write_text(f"{SCORE_SCRIPT}\n")
    assert re.search(
        r"stale +score.size@second .*score.py changed", project.run_nmtflow("status").stdout
    )

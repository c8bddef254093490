"""The workflow as a module of a user's Snakefile, through plain Snakemake."""

import base64
import re
import shutil
import zipfile

import pytest
from project import parse_started_jobs

from nmtflow.cli.scaffold import SNAKEFILE_TEMPLATE

USER_RULES = """
rule copy_corpus:
    input: "data/second.{language}"
    output: "generated/second.{language}"
    shell: "cp {input} {output}"

rule count_scores:
    input: "results/{pair}/scores.tsv"
    output: "{pair}.count"
    shell: "wc -l < {input} > {output}"

rule fail_always:
    input: "results/en-de/models/teacher"
    output: "failed.txt"
    shell: "echo my own error >&2; false"
"""


@pytest.fixture
def project(project):
    (project.directory / "Snakefile").write_text(
        SNAKEFILE_TEMPLATE.format(pair="en-de") + USER_RULES
    )
    return project


@pytest.mark.slow
def test_user_rules_produce_a_corpus_and_consume_the_scores(project):
    project.update_config(pairs={"en-de": {"corpora": {"second": {"path": "generated/second"}}}})
    project.update_config(students={"student": None})
    # The generated files equal the earlier corpus, so only the report has another key.
    assert parse_started_jobs(project.run_snakemake("en-de.count").stderr) == {"report.html"}
    assert (project.directory / "en-de.count").read_text() == "2\n"
    assert "Nothing to be done" in project.run_snakemake("en-de.count").stderr

    for language, line in (("en", "A new dog sleeps.\n"), ("de", "Ein neuer Hund schläft.\n")):
        with (project.directory / f"data/second.{language}").open("a") as file:
            file.write(line)
    output = project.run_snakemake("en-de.count", "--until", "dedup").stderr
    assert parse_started_jobs(output) == {"clean.second", "dedup.second"}


def test_failing_user_rule_shows_its_own_error(project):
    completed = project.run_nmtflow("run", "failed.txt", check=False)
    assert completed.returncode == 1
    assert "my own error" in completed.stderr
    assert completed.stderr.endswith("The rule fail_always failed.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["results/en-de/dropped/typo.tsv.gz"], "is not a result of this config"),
        (["--", "--configfile", "other.yaml"], "before `--`"),
    ],
)
def test_unknown_target_and_misplaced_config_are_refused(project, arguments, message):
    assert message in project.run_nmtflow("run", *arguments, check=False).stderr


def test_incomplete_marker_of_a_killed_run_hides_no_stale_result(project):
    project.run_nmtflow("run")
    (path,) = project.results.glob("stages/mix/R/*/corpus")
    marker_name = base64.urlsafe_b64encode(bytes(path.relative_to(project.directory))).decode()
    (project.directory / ".snakemake/incomplete" / marker_name).write_text(
        '{"external_jobid": null}'
    )
    (project.results / "scores.tsv").unlink()
    project.run_nmtflow("run")
    assert (project.results / "scores.tsv").exists()
    assert not list(project.directory.glob(".snakemake/incomplete/*"))


def test_every_published_file_is_a_target(project):
    paths = [
        *project.results.glob("models/*"),
        *(path for name in ("translations", "automatic", "dropped") for path in (project.results / name).rglob("*.*")),
        *project.results.glob("[a-z]*.*"),
        project.results.parent / "index.html",
    ]  # fmt: skip
    assert len(paths) == 13
    expected = project.read_result_files()
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    targets = [str(path.relative_to(project.directory)) for path in paths]
    assert parse_started_jobs(project.run_snakemake(*targets).stderr) == set()
    assert all(path.exists() for path in paths)
    assert project.read_result_files() == expected


def test_dry_run_applies_thread_and_resource_options_to_stale_jobs(project):
    project.run_nmtflow("run")
    project.update_config(students={"student": {"seed": 2}})
    options = "--set-threads", "train=3", "--set-resources", "train:mem_mb=1234", "--cores", "4"
    output = project.run_snakemake("en-de/student", "-n", *options).stdout
    assert re.findall(r"^(?:local)?rule (\S+):", output, re.MULTILINE) == [
        "train",
        "publish_model",
        "en-de/student",
    ]
    assert "threads: 3" in output
    assert "mem_mb=1234" in output


@pytest.mark.slow
def test_graphs_summary_and_report_show_the_finished_jobs(finished, tmp_path):
    edges = r"(\d+) -> (\d+)"
    rule_graph = finished.run_snakemake("--rulegraph").stdout
    names = dict(re.findall(r'(\d+)\[label = "([^"]+)"', rule_graph))
    assert {("mix", "tokenize"), ("train", "retranslate"), ("merge", "encode")} <= {
        (names[source], names[target]) for source, target in re.findall(edges, rule_graph)
    }
    assert finished.run_snakemake("--dag").stdout.count('label = "train\\n') == 2
    summary = finished.run_snakemake("--summary").stdout
    assert re.search(r"^results/en-de/scores.tsv\t.*\tok\tno update$", summary, re.MULTILINE)
    assert "update pending" not in summary
    finished.run_snakemake("--report", str(tmp_path / "report.zip"))
    assert any(
        name.endswith("scores.tsv") for name in zipfile.ZipFile(tmp_path / "report.zip").namelist()
    )

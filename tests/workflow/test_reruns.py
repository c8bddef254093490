"""What each change costs, on the real workflow."""

import os
import shutil

import pandas as pd
import pytest
from project import parse_started_jobs, write_corpus

from nmtflow.corpus.synthetic import generate_synthetic_pairs

ENCODE = "encode.{}.inline-subwords-1000"
STUDENT = {"train.student", "evaluate.student@news", "report.html"}
RETRANSLATION = {
    "retranslate.1-of-1",
    "merge.A",
    "tokenize.A",
    "align.A",
    ENCODE.format("A"),
} | STUDENT
PREPARATION = {"mix.R", "tokenize.R", "align.R", ENCODE.format("R")}
TEACHER = {"train.teacher", "evaluate.teacher@news"}


def reverse_keys(tree):
    return (
        {key: reverse_keys(tree[key]) for key in reversed(tree)} if isinstance(tree, dict) else tree
    )


def test_what_cannot_change_a_result_costs_nothing(project):
    # The first run replaces the copies that `copytree` made of the links in stages/.
    assert "Nothing to be done" in project.run_nmtflow("run").stderr
    (project.directory / "data/first.en").touch()
    shutil.rmtree(project.directory / ".snakemake")
    project.update_config(distill={"shards": 12})
    project.write_config(reverse_keys(project.read_config()))
    project.write_site(rules={"train": {"threads": 2, "memory_gb": 1}})
    before = {
        path: time
        for path, time in project.read_mtimes().items()
        if project.results in path.parents
    }
    assert "Nothing to be done" in project.run_snakemake("en-de").stderr
    assert before.items() <= project.read_mtimes().items()


def test_students_setting_then_back_then_gc(project):
    before = project.read_result_files()
    project.update_config(students={"student": {"dropout": 0.2}})
    assert parse_started_jobs(project.run_snakemake("en-de").stderr) == STUDENT
    assert project.read_result_files() != before
    project.update_config(students={"student": {"dropout": 0.1}})
    assert project.run_workflow() == set()
    assert project.read_result_files() == before
    assert not (project.results / "backups").exists()

    listed = project.run_nmtflow("gc", "-n").stdout
    assert [line.split()[-1].split("-")[0] for line in listed.splitlines()[:-1]] == [
        "evaluate",
        "report",
        "train",
    ]
    assert "Pass --yes" in project.run_nmtflow("gc").stdout
    assert project.run_nmtflow("gc", "-n").stdout == listed
    assert "Freed" in project.run_nmtflow("gc", "--yes").stdout
    assert project.run_nmtflow("gc").stdout == "Nothing to free.\n"
    assert "Nothing to be done" in project.run_nmtflow("run").stderr


@pytest.mark.slow
def test_setting_changed_back_republishes_every_dependent_file(project):
    expected, scores = project.read_result_files(), (project.results / "scores.tsv").read_text()
    project.update_config(decode={"beam": 1})
    project.run_workflow()
    project.update_config(decode={"beam": 5})
    assert "To be published from the store" in project.run_nmtflow("status").stdout
    assert parse_started_jobs(project.run_snakemake("results/en-de/scores.tsv").stderr) == set()
    assert project.read_result_files() == expected
    assert (project.results / "scores.tsv").read_text() == scores


@pytest.mark.slow
def test_retranslation_beam_spares_the_teacher(project):
    project.update_config(distill={"beam": 3})
    assert project.run_workflow() == RETRANSLATION


@pytest.mark.slow
def test_weight_cleans_nothing_again(project):
    project.update_config(pairs={"en-de": {"corpora": {"first": {"weight": 2}}}})
    jobs = project.run_workflow()
    assert (
        {"mix.R", "train.teacher", "train.student"} <= jobs <= PREPARATION | TEACHER | RETRANSLATION
    )


def test_threshold_that_drops_no_other_line_trains_nothing(project):
    project.update_config(clean={"max_length": 149})
    assert "will be trained again if its data changes" in project.run_nmtflow("status").stdout
    assert project.run_workflow() == {"clean.first", "clean.second"}


def test_edit_that_keeps_size_and_mtime_redoes_only_what_it_changes(project):
    path = project.directory / "data/second.en"
    status, lines = path.stat(), path.read_text().split("\n")
    dropped = (project.directory / "data/second.de").read_text().split("\n").index("")
    lines[dropped] = lines[dropped].swapcase()
    path.write_text("\n".join(lines))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert f"{path} changed" in project.run_nmtflow("status").stdout
    assert project.run_workflow() == {"clean.second", "report.html"}


@pytest.mark.slow
def test_another_pair_is_run_alone_with_its_sets_split_off(project):
    write_corpus(
        project.directory / "data/french",
        generate_synthetic_pairs("small", "en", "fr")[:600],
        ("en", "fr"),
    )
    project.update_config(
        pairs={"en-fr": {"corpora": {"a": "data/french"}, "students": {"student": None}}}
    )
    jobs = project.run_workflow()
    assert {"en-fr holdout.dev", "en-fr evaluate.teacher@holdout"} <= jobs
    assert all(job.startswith("en-fr ") for job in jobs)


@pytest.mark.slow
def test_set_under_evaluate_is_scored_alone_and_its_overlap_reported(project):
    pairs = [
        generate_synthetic_pairs("small", "en", "de")[0],
        ("\u200b", "Nichts"),
        ("The <i>dog</i> & <script>", "<script>x</script>"),
    ]
    write_corpus(project.directory / "data/extra", pairs)
    project.update_config(pairs={"en-de": {"evaluate": {"extra": "data/extra"}}})
    assert project.run_workflow() == {
        "read.evaluate.extra",
        "evaluate.teacher@extra",
        "evaluate.student@extra",
        "report.html",
    }
    scores = pd.read_csv(project.results / "scores.tsv", sep="\t").set_index(["test_set", "model"])
    assert (scores.overlap["extra", "teacher"], scores.overlap["news", "teacher"]) == (1, 0)
    assert (project.results / "translations/teacher/extra.de").read_text().count("\n") == 3
    page = (project.results / "report.html").read_text()
    assert "extra overlaps with the training data in 1 line" in page
    assert "<script>" not in page


def test_status_and_dry_runs_say_why_and_change_nothing(project):
    project.update_config(teacher={"dropout": 0.3})
    before = project.read_mtimes()
    status = project.run_nmtflow("status").stdout
    assert project.run_nmtflow("run", "-n").stdout.startswith(status)
    assert project.read_mtimes() == before
    warning = "The finished teacher of en-de will be trained again: teacher.dropout changed from 0.1 to 0.3."
    assert warning in status
    assert "done    mix.R" in status
    assert "train.student" in status
    assert "train.student" not in project.run_nmtflow("run", "-n", "en-de/teacher").stdout
    assert warning in project.run_snakemake("en-de", "-n").stderr
    assert {
        p: t for p, t in before.items() if project.results in p.parents
    }.items() <= project.read_mtimes().items()


def test_wrong_setting_is_refused_before_any_job(project):
    project.update_config(teacher={"droput": 0.3})
    for done in (
        project.run_snakemake("en-de", check=False),
        project.run_nmtflow("run", check=False),
    ):
        assert done.returncode == 1
        assert done.stderr.endswith(
            "teacher.droput is not a setting. Did you mean teacher.dropout?\n"
        )


def test_forced_rule_is_computed_again_and_equal_results_spare_the_models(project):
    assert parse_started_jobs(project.run_snakemake("en-de/teacher", "-R", "align").stderr) == {
        "align.R"
    }

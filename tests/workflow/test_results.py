"""Stored and published results are never lost, damaged or mixed up."""

import base64
import functools
import http.server
import json
import re
import shutil
import threading

import numpy as np
import pytest
from project import Project, parse_started_jobs, run_nmtflow, write_corpus

from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data.dataset import read_examples


def find_stored_entry(project, job_directory, entry):
    (path,) = project.results.glob(f"stages/{job_directory}/*/{entry}")
    return path.resolve()


def read_table(project, table_id):
    """Return the rows of a table of the report as {first cell: [integer cells]}."""
    page = (project.results / "report.html").read_text()
    rows = re.search(rf'<table id="{table_id}">(.*?)</table>', page, re.DOTALL)[1].split("<tr>")[2:]
    cells = [re.findall(r"<td[^>]*>(.*?)</td>", row.replace(",", "")) for row in rows]
    return {row[0]: [int(cell) for cell in row[1:] if cell.isdecimal()] for row in cells}


def test_edited_file_is_backed_up_and_a_deleted_model_is_restored(project):
    expected = project.read_result_files() | {"models/teacher/notes.txt": b"mine"}
    shutil.rmtree(project.results / "models/student")
    (project.results / "models/teacher/text.json").write_text("edited")
    (project.results / "models/teacher/notes.txt").write_text("mine")
    (project.results / "scores.tsv").write_text("edited")
    verification = project.run_nmtflow("verify", check=False)
    assert verification.returncode == 1
    assert "models/student is missing" in verification.stdout
    output = project.run_nmtflow("run").stderr
    assert parse_started_jobs(output) == set()
    assert project.read_result_files() == expected
    backups = re.findall(r"Moved it to (.*)", output)
    assert [(project.directory / backup).read_text() for backup in backups] == ["edited"] * 2
    project.run_nmtflow("verify")


@pytest.mark.slow
def test_damaged_results_are_restored_or_computed_again(project):
    expected = project.read_result_files()
    for pattern in ("train-*/model/weights.safetensors", "encode-*/examples/target.int32"):
        for path in project.results.glob(f".store/{pattern}"):
            path.write_bytes(path.read_bytes()[:400])
    assert project.run_nmtflow("verify", check=False).stdout.count("does not match its digest") == 4
    assert re.search(r"stale +encode.R.*damaged", project.run_nmtflow("status").stdout)
    assert {job[:8] for job in project.run_workflow()} == {"encode.R", "encode.A"}
    assert project.read_result_files() == expected
    project.run_nmtflow("verify")


@pytest.mark.slow
def test_results_that_contradict_the_config_or_a_new_teacher_are_withdrawn(project):
    config, expected = project.read_config(), project.read_result_files()
    project.update_config(students={"student": None})
    project.run_nmtflow("run", "en-de/teacher")
    assert {path.rpartition("/")[0] for path in project.read_result_files()} == {
        "models/teacher",
        "translations/teacher",
    }
    assert not (project.results / "scores.tsv").exists()

    project.write_config(config)
    assert project.run_workflow() == set()
    assert project.read_result_files() == expected
    project.update_config(teacher={"seed": 2})
    assert parse_started_jobs(project.run_nmtflow("run", "en-de/teacher").stderr) == {
        "train.teacher"
    }
    assert {path.rpartition("/")[0] for path in project.read_result_files()} == {"models/teacher"}
    assert not (project.results / "scores.tsv").exists()
    assert not (project.results.parent / "index.html").exists()
    assert not (project.results / "backups").exists()


def test_diverged_teacher_fails_and_is_not_published(project):
    expected = project.read_result_files()
    project.update_config(teacher={"learning_rate": 5})
    completed = project.run_nmtflow("run", check=False)
    assert completed.returncode == 1
    assert re.search(
        "train.teacher: .*diverged.*teacher.learning_rate", completed.stderr.splitlines()[-1]
    )
    assert project.read_result_files() == expected


def test_report_counts_add_up_to_the_examples_trained_on(smoke):
    corpora, models = read_table(smoke, "examples"), read_table(smoke, "trained")
    examples = read_examples(find_stored_entry(smoke, "encode/R.inline-*", "examples")).examples
    pair_count, *_, example_count = corpora["R.inline-subwords-1000"]
    assert pair_count == np.loadtxt(smoke.results / "automatic/A.repeats").sum()
    assert example_count == models["teacher"][0] == models["teacher"][-1] == examples[:, 2].sum()


@pytest.mark.slow
def test_domain_test_set_is_left_out_of_adaptation(project):
    write_corpus(
        project.directory / "data/domain", generate_synthetic_pairs("train", "en", "de")[:100]
    )
    write_corpus(
        project.directory / "data/seen", generate_synthetic_pairs("small", "en", "de")[:30]
    )
    project.update_config(
        adapted={"own": {"corpora": {"d": "data/domain"}, "test": {"d": "data/seen"}, "steps": 1}}
    )
    assert "train.teacher" not in parse_started_jobs(project.run_nmtflow("run", "en-de/own").stderr)
    history = json.loads(find_stored_entry(project, "train/own", "history.json").read_text())
    counts = history["examples"]
    assert 20 < counts["available"] - counts["over_max_length"] - counts["trained"] < 100


def test_only_the_automatic_sets_are_held_out_and_braces_are_not_wildcards(tmp_path):
    project = Project(tmp_path / "{work}")
    write_corpus(project.directory / "{x} <y>/train", generate_synthetic_pairs("small", "en", "de"))
    corpora = {"a": "{x} <y>/train"}
    project.write_config(
        {
            "results": "out{1}",
            "pairs": {"en-de": {"corpora": corpora}},
            "holdout": {"share": 0.2, "size": 10},
        }
    )
    output = project.run_nmtflow("run", "--", "--until", "dedup").stderr
    held_out_counts = re.findall(r"set aside for (?:dev|test) (\d+)", output)
    assert len(held_out_counts) == 2
    assert all(10 <= int(count) < 20 for count in held_out_counts)
    assert list(project.directory.glob("out{1}/en-de/.store/dedup-*"))


def test_url_credentials_reach_the_server_and_nothing_else(tmp_path):
    class AuthenticatingHandler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            credentials = base64.b64decode(self.headers["Authorization"].split()[1])
            if credentials == b"me:SECRET" and self.path.endswith("?token=SECRET"):
                return super().do_GET()
            return self.send_error(401)

        def log_message(self, *_):
            pass

    (tmp_path / "dev.tsv").write_text("A dog sleeps.\tEin Hund schläft.\n")
    handler = functools.partial(AuthenticatingHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:SECRET@127.0.0.1:{server.server_port}/%s.tsv?token=SECRET"
        options = "--train", url % "absent", "--dev", url % "dev", "--preset", "smoke"
        run_nmtflow("init", tmp_path / "work", "--pair", "en-de", *options)
        project = Project(tmp_path / "work")
        completed = project.run_snakemake("--skip-script-cleanup", check=False)
        server.shutdown()
    assert "read.dev" in parse_started_jobs(completed.stderr)
    assert completed.stderr.endswith(
        "absent.tsv could not be downloaded: HTTP 404 File not found.\n"
    )
    assert "SECRET" not in completed.stderr + completed.stdout
    paths = [path for path in project.directory.rglob("*") if path.is_file()]
    assert [path.name for path in paths if b"SECRET" in path.read_bytes() + bytes(path)] == [
        "config.yaml"
    ]

"""Shards, freed data, estimates and shared downloads, on the real workflow."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from project import Project, parse_started_jobs

from nmtflow.pipeline.sharding import STAGE_FUNCTIONS

ENCODE_R = "encode.R.inline-subwords-1000"


def list_stored_keys(project):
    return {path.name for path in project.results.glob(".store/*-*")}


@pytest.mark.slow
def test_sharded_and_freed_run_stores_the_same_results(finished, tmp_path):
    project = Project(tmp_path).create_files()
    rules = {stage: {"shards": 2} for stage in STAGE_FUNCTIONS} | {"train": {"threads": 1}}
    project.write_site(rules=rules, free_above_gb=1e-6)
    jobs = project.run_workflow()
    assert {"clean.first.0-of-2", "screen.corpora.1-of-2", f"{ENCODE_R}.2-of-2"} <= jobs
    assert project.read_result_files() == finished.read_result_files()
    assert not list(project.results.glob(".store/*/kept*/*"))
    assert "Nothing to be done" in project.run_nmtflow("run").stderr

    # Cleaning drops no other line, so nothing needs the freed data downstream.
    project.update_config(clean={"max_length": 149})
    assert {job.partition(".")[0] for job in project.run_workflow()} <= {"clean", "report"}

    project.update_config(pairs={"en-de": {"corpora": {"first": {"weight": 2}}}})
    jobs = parse_started_jobs(project.run_nmtflow("run", "--", "--until", "mix").stderr)
    assert {"clean.second", "dedup.first", "screen.corpora", "mix.R"} <= jobs
    project.run_nmtflow("verify")


@pytest.mark.slow
def test_freed_examples_are_restored_for_a_job_that_needs_them(project):
    keys, examples_pattern = list_stored_keys(project), ".store/encode-*/examples/*"
    project.write_site(rules={"train": {"threads": 1}}, free_above_gb=1e-6)
    assert project.run_workflow() == set()
    assert not list(project.results.glob(examples_pattern))
    assert not list(project.results.glob(".store/*/kept*/*"))
    project.run_nmtflow("verify")

    project.update_config(students={"student": {"data": "R", "seed": 2}})
    status = project.run_nmtflow("status").stdout
    assert re.search(rf"stale +{ENCODE_R} +.*freed, and train.student needs it", status)
    assert re.search(r"done +train.teacher", status)
    output = project.run_nmtflow("run", "--", "--cores", "1", "--until", "encode").stderr
    assert parse_started_jobs(output) == {ENCODE_R}
    assert list_stored_keys(project) == keys
    directory = next(project.results.glob(examples_pattern)).parents[1]
    manifest = json.loads((directory / "manifest.json").read_text())
    assert manifest["restored"].keys() == {"examples", "keys.uint64"}
    assert manifest["restored"].items() <= manifest["entries"].items()


@pytest.mark.slow
def test_freed_data_is_restored_for_a_damaged_result(project):
    project.write_site(rules={"train": {"threads": 1}}, free_above_gb=1e-6)
    project.run_workflow()
    assert not list(project.results.glob(".store/*/kept*/*"))
    next(project.results.glob(".store/mix-*/corpus/repeats.npy")).unlink()
    project.run_nmtflow("run", "--", "--cores", "1", "--until", "mix")
    project.run_nmtflow("verify")


def test_run_that_cannot_fit_on_the_disk_does_not_start(tmp_path):
    project = Project(tmp_path).create_files()
    output = project.run_nmtflow("run", "-n", "--slurm").stdout
    assert re.search(r"^en-de clean.first +1 +0 +4 GB +30 min +\d s +[\d.]+ kB$", output, re.M)
    assert re.search(r"^Total: [\d.]+ GPU-hours", output, re.M)
    project.update_config(teacher={"feed_forward": 2**44})
    for arguments in (["-n"], []):
        completed = project.run_nmtflow("run", *arguments, check=False)
        assert completed.returncode == 1
        assert re.search(r"needs about [\d.]+ PB of disk", completed.stderr)
    assert not list_stored_keys(project)


@pytest.mark.slow
def test_both_directions_share_one_download_that_precedes_planning(tmp_path, monkeypatch):
    project, served_paths = Project(tmp_path).create_files(), []

    class RequestHandler(SimpleHTTPRequestHandler):
        def log_request(self, code="-", size="-"):
            served_paths.extend([self.path] * (code == 200))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(RequestHandler, directory=tmp_path / "data")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        pair = {"corpora": {"web": f"http://127.0.0.1:{server.server_port}/first"}}
        teacher = {"feed_forward": 2**44}
        project.write_config({"pairs": {"en-de": pair, "de-en": pair}, "teacher": teacher})
        assert "not downloaded" in project.run_nmtflow("run", "-n", check=False).stdout
        # The run downloads the corpora, and only then plans the rest, which the disk cannot hold.
        assert "check_disk_space" in project.run_nmtflow("run", check=False).stderr
        assert "not downloaded" not in project.run_nmtflow("run", "-n", check=False).stdout
        assert sorted(served_paths) == ["/first.de", "/first.en"]
        for pair, names in {
            "en-de": ["0-first.en", "1-first.de"],
            "de-en": ["0-first.de", "1-first.en"],
        }.items():
            files = sorted(tmp_path.glob(f"results/{pair}/.store/download-*/files/?-*"))
            assert [file.name for file in files] == names
            assert files[0].read_bytes() == (tmp_path / "data" / names[0][2:]).read_bytes()
        project.run_nmtflow("run", "en-de", "--", "--until", "download", "--forcerun", "download")
        assert len(served_paths) == 4
        server.shutdown()

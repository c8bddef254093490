"""Projects that commit 108764d finished or left interrupted lose no work.

The tests of cache keys use only `nmtflow run`, `nmtflow status` and the stored files, so that they
hold for any implementation of the workflow.
"""

import json
import re
import shlex
from io import BytesIO

import pytest
from pandas import read_csv
from pandas.testing import assert_frame_equal
from project import run_nmtflow

from nmtflow.models.decoding_settings import read_decoding_settings
from nmtflow.stage_cache.verification import verify_pair

CACHE_KEY = re.compile(r"[a-z_]+-[0-9a-f]{24}")


def get_job_states(directory, pair):
    """Return {job: state} from `nmtflow status`."""
    output = run_nmtflow("status", pair, cwd=directory).stdout
    return {job: state for state, job in re.findall(r"^  (\w+) +(\S+)", output, re.MULTILINE)}


def list_stored_keys(directory, pair):
    store_directory = directory / "results" / pair / ".store"
    return {path.name for path in store_directory.iterdir() if CACHE_KEY.fullmatch(path.name)}


def read_stored_results(directory):
    """Return {path: (content, mtime)}. Recomputing a result changes at least its mtime."""
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for result_directory in directory.glob("results/*/.store/*")
        if CACHE_KEY.fullmatch(result_directory.name)
        for path in result_directory.rglob("*")
        if path.is_file()
    }


def list_changed_paths(before, after):
    return [path for path in before if after.get(path) != before[path]]


def read_published_results(directory):
    return {
        path: path.read_bytes()
        for path in directory.glob("results/*/**/*")
        if path.is_file() and not {".store", "logs"} & set(path.relative_to(directory).parts)
    }


def run_workflow(directory):
    run_nmtflow("run", "--", "--cores", "1", cwd=directory)


@pytest.mark.parametrize("pair", ["en-de", "de-en"])
def test_every_job_but_the_report_has_its_released_cache_key(extract_fixture, pair):
    directory, expected = extract_fixture("finished_project")
    cache_keys = expected["cache_keys"][pair]
    # The store holds the recorded keys and no others, so a job with another key is not done.
    assert list_stored_keys(directory, pair) == set(cache_keys.values())
    states = get_job_states(directory, pair)
    assert [job for job, state in states.items() if state != "done"] == ["report.html"]
    assert cache_keys.keys() <= states.keys()


def test_released_project_gives_its_models_the_scored_beam(extract_fixture):
    directory, _ = extract_fixture("finished_project")
    assert read_decoding_settings(directory / "results/en-de/models/teacher").beam == 2


@pytest.mark.slow
def test_finished_project_computes_only_a_new_report(extract_fixture):
    directory, expected = extract_fixture("finished_project")
    stored, published = read_stored_results(directory), read_published_results(directory)
    assert directory / "results/en-de/models/teacher/model.json" in published
    run_workflow(directory)
    for pair, cache_keys in expected["cache_keys"].items():
        (new_key,) = list_stored_keys(directory, pair) - set(cache_keys.values())
        assert new_key.startswith("report-")
    assert list_changed_paths(stored, read_stored_results(directory)) == []
    changed_paths = list_changed_paths(published, read_published_results(directory))
    assert {path.name for path in changed_paths} <= {"report.html", "summary.json", "scores.tsv"}
    for path in directory.glob("results/*/scores.tsv"):
        assert_frame_equal(read_csv(path, sep="\t"), read_csv(BytesIO(published[path]), sep="\t"))
    page = (directory / "results/en-de/report.html").read_text("utf-8")
    assert "Training stopped at the limit teacher.max_steps = 4." in page
    assert "All metrics on edits</b> (dev set)" in page
    assert (directory / "results/en-de/models/teacher/decoding.json").is_file()


@pytest.mark.slow
def test_interrupted_project_resumes_from_its_checkpoint(extract_fixture):
    directory, expected = extract_fixture("interrupted_project")
    cache_keys, stored = expected["cache_keys"]["en-de"], read_stored_results(directory)
    states = get_job_states(directory, "en-de")
    assert [job for job in cache_keys if states[job] != "done"] == ["train.teacher"]

    run_workflow(directory)

    assert set(get_job_states(directory, "en-de").values()) == {"done"}
    assert list_changed_paths(stored, read_stored_results(directory)) == []
    result_directory = directory / "results/en-de/.store" / cache_keys["train.teacher"]
    validations = json.loads((result_directory / "history.json").read_text())["validations"]
    # A training that starts again at step 0 cannot reproduce the recorded `seconds`.
    checkpoint_seconds = [entry["seconds"] for entry in expected["checkpoint_validations"]]
    assert [entry["seconds"] for entry in validations[:2]] == checkpoint_seconds
    # The later values depend on the restored weights, optimizer state and batch index.
    for field in ("step", "loss", "perplexity"):
        assert [entry[field] for entry in validations] == pytest.approx(
            [entry[field] for entry in expected["final_validations"]], rel=1e-3
        )


@pytest.mark.slow
def test_outdated_results_are_listed_with_a_command_that_refreshes_them(extract_fixture):
    directory, _ = extract_fixture("finished_project")
    output = run_nmtflow("status", "de-en", cwd=directory).stdout
    assert re.search(r"^- dedup\.\S+: only the pairs of an automatic", output, re.MULTILINE)
    _, *arguments = shlex.split(output.splitlines()[-1])
    run_nmtflow(*arguments, "--cores", "1", "--until", "dedup", cwd=directory)
    output = run_nmtflow("status", "de-en", cwd=directory).stdout
    assert not re.search(r"^- (clean|dedup)\.", output, re.MULTILINE)


def test_published_files_are_recognized_as_copies_of_stored_results(extract_fixture):
    directory, _ = extract_fixture("finished_project")
    pair_directory = directory / "results/en-de"
    results = dict(verify_pair(pair_directory))
    assert set(results.values()) == {None}
    for path in read_published_results(directory):
        assert pair_directory not in path.parents or results.keys() & {path, *path.parents}

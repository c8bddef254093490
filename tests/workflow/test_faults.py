"""Whatever stops a run, the same command carries on."""

import os
import re
import resource
import shutil
import signal

import pytest
from project import JOB_PATTERN, Project, wait_until

LONGER = {"student": {"max_steps": 150, "epochs": 30, "patience": None}}


def start_training(project):
    """Start a longer student, and return once it has validated."""
    project.update_config(students=LONGER)
    seen = project.read_log("train.student").count("dev perplexity")
    process = project.start_workflow()
    wait_until(lambda: project.read_log("train.student").count("dev perplexity") > seen)
    return process


@pytest.mark.slow
def test_stopped_training_resumes_to_the_same_model(project, finished, tmp_path):
    stops = [
        lambda process: os.killpg(process.pid, signal.SIGINT),
        lambda process: process.terminate(),
        lambda process: project.find_processes(JOB_PATTERN)[0].kill(),
        lambda process: os.killpg(process.pid, signal.SIGKILL),
    ]
    for stop in stops:
        process = start_training(project)
        stop(process)
        process.wait(60)
        wait_until(lambda: not project.find_processes(JOB_PATTERN))
    terminal = (project.directory / "terminal.log").read_text()
    assert terminal.count("] stopped: saved a checkpoint at step") == 2
    assert "train.student: was killed" in terminal
    assert not re.search("Traceback|Select jobs", terminal)
    assert "train.student" in project.run_workflow()
    resumed = list(
        map(int, re.findall(r"resuming at step (\d+)", project.read_log("train.student")))
    )
    assert len(resumed) == 4
    assert resumed == sorted(set(resumed))

    uninterrupted = Project(shutil.copytree(finished.directory, tmp_path / "uninterrupted"))
    uninterrupted.update_config(students=LONGER)
    uninterrupted.run_workflow()
    assert project.read_result_files() == uninterrupted.read_result_files()


@pytest.mark.slow
def test_job_that_outlives_snakemake_stays_the_only_writer(project):
    process = start_training(project)
    (job,) = project.find_processes(JOB_PATTERN)
    job.suspend()
    assert re.search(r"running +train.student +step \d+/150", project.run_nmtflow("status").stdout)
    assert "being run by another process" in project.run_nmtflow("run", check=False).stderr
    process.kill()
    process.wait()
    again = project.start_workflow()
    wait_until(lambda: "waiting for the process" in project.read_log("train.student"))
    job.resume()
    assert again.wait(120) == 0
    assert project.read_log("train.student").count("150 steps on cpu") == 1


@pytest.mark.slow
def test_checkpoint_is_not_used_after_the_vocabulary_changes(project):
    process = start_training(project)
    os.killpg(process.pid, signal.SIGKILL)
    project.update_config(students={"student": {"vocabulary_size": 700, "max_steps": 5}})
    assert "train.student" in project.run_workflow()
    assert "resuming" not in project.read_log("train.student")


@pytest.mark.slow
def test_full_disk_is_named_and_nothing_half_written_is_kept(project):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    before = project.read_result_files()
    project.update_config(students={"student": {"seed": 2}})
    failed = project.run_nmtflow("run", check=False, preexec_fn=limit_file_size)
    assert failed.returncode
    assert "File too large" in failed.stderr
    assert project.read_result_files() == before
    assert "train.student" in project.run_workflow()


@pytest.mark.parametrize(
    ("german", "cause"),
    [
        ("eins\n", "second.de has 1 lines but"),
        (None, "corpora.second (.*): the de side is mostly in English"),
    ],
)
def test_failed_job_shows_its_cause_last_on_the_terminal(project, german, cause):
    (project.directory / "data/second.de").write_text(
        german or (project.directory / "data/second.en").read_text()
    )
    failed = project.run_nmtflow("run", check=False)
    assert failed.returncode
    assert re.search(cause, failed.stderr[-1000:])
    assert project.read_log("train.teacher").count("started") == 1


def test_gpu_that_torch_cannot_use_is_said_at_once(project):
    project.update_config(students={"student": {"seed": 2}})
    project.write_site(device="auto")
    failed = project.run_nmtflow(
        "run", check=False, env=os.environ | {"CUDA_VISIBLE_DEVICES": "97"}
    )
    assert "cannot use the GPU" in failed.stderr

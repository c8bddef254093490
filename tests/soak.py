"""Kill a run at seeded random moments, in every way, and compare with an uninterrupted run."""

import argparse
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil
from project import JOB_PATTERN, Project

LONGER = {"max_steps": 500, "epochs": 60, "patience": None}


def create_project(directory):
    project = Project(directory).create_files(
        teacher=LONGER, students={"student": LONGER}, distill={"shards": 3}
    )
    project.write_site(rules={"train": {"threads": 1}}, checkpoint_minutes=0.002)
    return project


def send_random_signal(project, process, random):
    number = random.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    recipient = random.choice(["everything", "Snakemake", "a job"])
    jobs = project.find_processes(JOB_PATTERN)
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        if recipient == "a job" and jobs:
            random.choice(jobs).send_signal(number)
        elif recipient == "Snakemake":
            process.send_signal(number)
        else:
            os.killpg(process.pid, number)
    return f"{number.name} to {recipient}"


def run_soak_test(directory, kills, seed):
    uninterrupted, random = create_project(directory / "uninterrupted"), Random(seed)
    uninterrupted.run_workflow()
    done = 0
    while done < kills:
        project = create_project(directory / f"from-{done}")
        while True:
            process = project.start_workflow()
            try:
                # A run that ends by itself must have succeeded.
                code = process.wait(random.uniform(1, 7) if done < kills else None)
                assert code == 0, (project.directory / "terminal.log").read_text()[-3000:]
                break
            except subprocess.TimeoutExpired:
                done += 1
                print(f"{done}: {send_random_signal(project, process, random)}", flush=True)
                process.wait()
        assert project.read_result_files() == uninterrupted.read_result_files() != {}
        print(
            f"after {done} kills: models and translations equal the uninterrupted run's", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    with tempfile.TemporaryDirectory() as scratch:
        run_soak_test(Path(scratch), **vars(parser.parse_args()))

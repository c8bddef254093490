"""A small experiment in a directory, driven through the real command line."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

from nmtflow import SNAKEFILE
from nmtflow.config.merge import merge_configs
from nmtflow.corpus.synthetic import generate_synthetic_pairs

ROOT = Path(__file__).parents[1]
NMTFLOW = [sys.executable, "-m", "nmtflow.cli"]
JOB_PATTERN = r"^\S*python\S* .*\.snakemake/scripts/"
TINY = {"preset": "smoke", "max_steps": 12, "width": 32, "feed_forward": 32}


def write_corpus(prefix, pairs, languages=("en", "de")):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for side, language in enumerate(languages):
        Path(f"{prefix}.{language}").write_text(
            "".join(f"{pair[side]}\n" for pair in pairs), "utf-8"
        )
    return prefix


def run_nmtflow(*arguments, text=None, check=True, **options):
    command = [*NMTFLOW, *map(str, arguments)]
    completed = subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", **options
    )
    assert "Traceback" not in completed.stderr, completed.stderr
    assert not check or completed.returncode == 0, completed.stderr
    return completed


def _restore_sigint_handler():
    """A shell makes the jobs that it starts in the background ignore Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class Project:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.results = self.directory / "results" / "en-de"

    def create_files(self, **sections):
        pairs = generate_synthetic_pairs("small", "en", "de")
        write_corpus(self.directory / "data/first", pairs[:500])
        write_corpus(self.directory / "data/second", pairs[500:800])
        write_corpus(self.directory / "data/dev", generate_synthetic_pairs("dev", "en", "de")[:20])
        write_corpus(
            self.directory / "data/test", generate_synthetic_pairs("test", "en", "de")[:20]
        )
        corpora = {"first": {"path": "data/first"}, "second": {"path": "data/second"}}
        config = {
            "pairs": {
                "en-de": {"corpora": corpora, "dev": "data/dev", "test": {"news": "data/test"}}
            },
            "teacher": dict(TINY),
            "distill": {"beam": 1, "shards": 1},
            "students": {"student": dict(TINY)},
        }
        self.write_config(merge_configs(config, sections))
        self.write_site(rules={"train": {"threads": 1}})
        return self

    def read_config(self):
        return yaml.safe_load((self.directory / "config.yaml").read_text())

    def write_config(self, config):
        (self.directory / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def update_config(self, **sections):
        self.write_config(merge_configs(self.read_config(), sections))

    def write_site(self, **settings):
        (self.directory / "site.yaml").write_text(yaml.safe_dump({"device": "cpu", **settings}))

    def run_nmtflow(self, *arguments, **options):
        return run_nmtflow(*arguments, cwd=self.directory, **options)

    def run_workflow(self, *arguments):
        """Run the workflow, and return the jobs that computed a result."""
        return parse_started_jobs(self.run_nmtflow("run", "--", "--cores", "1", *arguments).stderr)

    def run_snakemake(self, *arguments, check=True):
        """Run plain Snakemake, with the project's own Snakefile if it has one."""
        command = [sys.executable, "-m", "snakemake", *arguments]
        command += [] if "--cores" in arguments else ["--cores", "1"]
        if not (self.directory / "Snakefile").exists():
            command += ["--snakefile", SNAKEFILE, "--configfile", "config.yaml"]
        completed = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        assert not check or completed.returncode == 0, completed.stderr
        return completed

    def start_workflow(self, *arguments, prefix=()):
        with (self.directory / "terminal.log").open("a") as log:
            command = [*prefix, *NMTFLOW, "run", *arguments]
            return subprocess.Popen(
                command,
                cwd=self.directory,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_restore_sigint_handler,
            )

    def read_log(self, job):
        path = self.results / "logs" / f"{job}.log"
        return path.read_text() if path.exists() else ""

    def read_result_files(self):
        """Return the published files that must not depend on interruptions."""
        files = [*self.results.glob("models/*/*"), *self.results.glob("automatic/*")]
        files += self.results.glob("translations/*/*")
        return {str(path.relative_to(self.results)): path.read_bytes() for path in files}

    def read_mtimes(self):
        return {path: path.lstat().st_mtime_ns for path in self.directory.rglob("*")}

    def find_processes(self, pattern):
        """Return this project's processes whose command line matches `pattern`."""
        result = []
        for process in psutil.process_iter(["cmdline", "cwd"]):
            is_in_project = process.info["cwd"] == os.fspath(self.directory.resolve())
            if is_in_project and re.search(pattern, " ".join(process.info["cmdline"] or [])):
                result.append(process)
        return result


def parse_started_jobs(terminal):
    return set(re.findall(r"^\[(?:en-de )?(.+)\] started$", terminal, re.MULTILINE))

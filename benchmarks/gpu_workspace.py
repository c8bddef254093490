"""The work directory of gpu.py: logged commands, workflow runs and cached measurements."""

import fcntl
import os
import shutil
import signal
import subprocess
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, get_args

import yaml
from timing import NMTFLOW

from nmtflow.config.load import load_experiment
from nmtflow.config.merge import parse_overrides
from nmtflow.config.site import StageName
from nmtflow.corpus.read import read_dataset
from nmtflow.utils.files import read_json, write_json, write_lines
from nmtflow.utils.parallel import count_available_cores

CONFIG = Path(__file__).with_name("europarl.yaml").resolve()
PAIR, LANGUAGES = "en-fr", ("en", "fr")
CPU_PAIR_COUNTS = {"train": 2100, "dev": 30, "test": 30}
CPU_OVERRIDES = [
    "teacher={preset: smoke, batch_size: 1024, max_steps: null, epochs: 2}",
    "students.student={preset: smoke, max_steps: 20, validate_every: 10}",
    "students.lstm={width: 32, embedding: 32, vocabulary_size: 500, batch_size: 8}",
    "students.lstm={max_steps: 12, validate_every: 4}",
]


class Row(NamedTuple):
    metric: str
    value: float | None
    peer: str = ""
    peer_value: float | None = None


class CommandError(Exception):
    """A command failed or timed out. The message ends with the tail of its log."""


class Workspace:
    def __init__(self, data_directory, directory, device, repeat):
        self.directory, self.device, self.repeat = directory.resolve(), device, repeat
        self.on_gpu, self.cores, self.failures = device == "cuda", count_available_cores(), []
        self.original_data = data_directory.resolve()
        self.data = self.original_data if self.on_gpu else self.directory / "data"
        self.results = self.directory / "results" / PAIR
        self.overrides = [f"data={self.data}", f"results={self.results.parent}"]
        self.overrides += [] if self.on_gpu else CPU_OVERRIDES
        self.settings = load_experiment([CONFIG], parse_overrides(self.overrides)).pairs[PAIR]
        (self.directory / "logs").mkdir(parents=True, exist_ok=True)

    @contextmanager
    def record_failure(self, name):
        """Print an exception and add `name` to `failures`, instead of raising it."""
        try:
            yield
        except Exception as error:
            self.failures.append(name)
            details = error if isinstance(error, CommandError) else traceback.format_exc()
            print(f"FAILED {name}: {details}")

    def run_command(self, name, command, timeout, environment=None, should_stop=None):
        """Return the output of `command` as (seconds since the start, line) pairs.

        The command and its children are killed after `timeout` seconds, which is an error, or
        once `should_stop(output)` is true, which is not.
        """
        log_path, output = self.directory / "logs" / f"{name}.log", []
        start_time = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=self.directory,
            env=os.environ | {"PYTHONPATH": get_absolute_python_path()} | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=0,
        )

        def kill_group():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(timeout, kill_group)
        timer.start()
        try:
            with log_path.open("w", buffering=1) as log:
                for line in process.stdout:
                    output.append((time.monotonic() - start_time, line))
                    log.write(f"{output[-1][0]:7.2f} {line}")
                    if should_stop and should_stop(output):
                        return output
            status = process.wait()
        finally:
            timer.cancel()
            kill_group()
            process.wait()
        if status:
            timed_out = time.monotonic() - start_time >= timeout
            cause = f"timed out after {timeout} s" if timed_out else f"exited with status {status}"
            raise CommandError(f"{cause}. End of {log_path}:\n{log_path.read_text()[-2000:]}")
        return output

    def run_workflow(self, name, targets, overrides=(), options=()):
        """Run `nmtflow run` on `targets`; `options` go to Snakemake."""
        overrides = [*self.overrides, f"site={self.directory}/site.yaml", *overrides]
        command = [*NMTFLOW, "run", *targets, "--configfile", CONFIG]
        command += [f"--set={override}" for override in overrides]
        return self.run_command(name, [*command, "--", *options], timeout=420)

    def prepare_data(self):
        """Encode R for every model, once. A concurrent process waits for the lock."""
        with (self.directory / "prepare.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (self.directory / "prepared").exists():
                return
            rules = {stage: {"threads": self.cores} for stage in get_args(StageName)}
            site = {"device": self.device, "rules": rules}
            (self.directory / "site.yaml").write_text(yaml.safe_dump(site))
            if not self.on_gpu:
                self._truncate_data()
            # With twice the cores, both vocabularies are learned at the same time.
            options = "--cores", 2 * self.cores, "--until", "encode"
            output = self.run_workflow(
                "prepare", [f"{PAIR}/teacher", f"{PAIR}/lstm"], options=options
            )
            print(f"preparation: took {output[-1][0]:.0f} s")
            (self.directory / "prepared").touch()

    def _truncate_data(self):
        for name, pair_count in CPU_PAIR_COUNTS.items():
            dataset = read_dataset(self.original_data / "europarl" / name, *LANGUAGES)
            sides = zip(*islice(dataset, pair_count), strict=True)
            for language, lines in zip(LANGUAGES, sides, strict=True):
                write_lines(self.data / "europarl" / f"{name}.{language}", lines)

    def read_pairs(self, name):
        """Return the sources and the references of the dataset `name`."""
        return zip(*read_dataset(self.data / "europarl" / name, *LANGUAGES), strict=True)

    def find_result(self, job_pattern):
        """Return the store directory of the job that matches `job_pattern`, or None."""
        store = self.results / ".store"
        key_inputs = [read_json(path) for path in store.glob(f"current/{job_pattern}.json")]
        manifests = store.glob("*/manifest.json")
        return next(
            (path.parent for path in manifests if read_json(path)["recipe"] in key_inputs), None
        )

    def train_model(self, name, repeat=False):
        """Return the history of the model `name`, training it if it is not stored or `repeat`."""
        if repeat and (result := self.find_result(f"train.{name}")):
            shutil.rmtree(result)
        if not self.find_result(f"train.{name}"):
            self.run_workflow(f"train-{name}", [f"{PAIR}/{name}"])
        return read_json(self.find_result(f"train.{name}") / "history.json")

    def get_measurement(self, name, measure, repeat=False):
        """Return the result of `measure()`, which is cached under `name` unless `repeat`."""
        path = self.directory / "measurements" / f"{name}.json"
        if path.exists() and not repeat:
            print(f"{name}: reusing {path}")
        else:
            write_json(path, measure())
        return read_json(path)


def get_absolute_python_path():
    """Return PYTHONPATH with absolute entries, since commands run in the work directory."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.pathsep.join(str(Path(entry).resolve()) for entry in entries)

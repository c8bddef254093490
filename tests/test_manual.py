"""Run the commands of the tutorial and of the README's quick start, offline and scaled down."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from http.client import HTTPConnection

import pytest
import yaml
from project import ROOT

pytestmark = pytest.mark.slow

SKIPPED_COMMANDS = ("make install", "source .venv/bin/activate", "DATA=https://")
"""Installation, and the corpus URL. `DATA` names a local directory instead."""
PAIR_COUNTS = {"small": 600, "dev": 20, "test": 20}
MODEL_SIZE = {"preset": "smoke", "max_steps": 12, "width": 32, "feed_forward": 32}
TIMEOUT_SECONDS = 300


def extract_blocks(page, section=None):
    """Return (language, text) of each `sh` and `yaml` block of `page`, or of one `##` section."""
    text = (ROOT / page).read_text("utf-8")
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", text)
    assert {language for language, _ in blocks} <= {"sh", "yaml"}, "a block would not be tested"
    return blocks


def split_commands(block):
    commands = block.replace("\\\n", "").splitlines()
    return [command for command in commands if not command.startswith(SKIPPED_COMMANDS)]


class Shell:
    """Runs commands in bash, and keeps the working directory from one command to the next."""

    def __init__(self, directory):
        self.directory, self._state_path = directory, directory / ".working_directory"
        launcher = directory / "bin/nmtflow"
        launcher.parent.mkdir()
        launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m nmtflow.cli "$@"\n')
        launcher.chmod(0o755)
        self.environment = os.environ | {"PATH": f"{launcher.parent}:{os.environ['PATH']}"}
        self.outputs = {}
        """By command: the result of its first execution."""

    def run_command(self, command):
        script = f"{command}\npwd > {shlex.quote(str(self._state_path))}"
        completed = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        assert completed.returncode == 0, f"{command}\n{completed.stderr}"
        self.directory = self.directory / self._state_path.read_text().strip()
        self.outputs.setdefault(command, completed)
        return completed

    def find_output(self, substring):
        return next(output for command, output in self.outputs.items() if substring in command)

    def check_server(self, command):
        """Start the server on a free port, ask it for its languages, and stop it."""
        arguments = [*shlex.split(command), "--port", "0"]
        with subprocess.Popen(
            arguments, cwd=self.directory, env=self.environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                port = int(server.stdout.readline().rpartition(":")[2])
                connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
                connection.request("GET", "/languages")
                assert "en" in [
                    language["code"] for language in json.load(connection.getresponse())
                ]
                connection.close()
            finally:
                server.terminate()

    def read_config(self):
        return yaml.safe_load((self.directory / "config.yaml").read_text())

    def update_config(self, sections):
        config_text = yaml.safe_dump(self.read_config() | sections, sort_keys=False)
        (self.directory / "config.yaml").write_text(config_text)


def scale_down_models(sections):
    models = [sections.get("teacher", {}), *sections.get("students", {}).values()]
    for model in models:
        model.update(MODEL_SIZE)
    return sections


def write_parallel_files(prefix, rows):
    prefix.parent.mkdir(exist_ok=True)
    for column, language in enumerate(("en", "de")):
        text = "".join(f"{row[column]}\n" for row in rows)
        prefix.with_suffix(f".{language}").write_text(text, "utf-8")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    shell, rows = Shell(tmp_path_factory.mktemp("datasets")), {}
    for name, pair_count in PAIR_COUNTS.items():
        lines = shell.run_command(f"nmtflow corpus synthetic:{name} --pair en-de").stdout
        rows[name] = [line.split("\t") for line in lines.splitlines()[:pair_count]]
    return rows


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, datasets):
    """The shell in which the whole tutorial has run."""
    root = tmp_path_factory.mktemp("tutorial")
    for prefix, name in {"train": "small", "val": "dev", "test_2016_flickr": "test"}.items():
        write_parallel_files(root / "data" / prefix, datasets[name])
    (root / "clone").mkdir()
    shell = Shell(root / "clone")
    shell.environment["DATA"] = str(root / "data")
    for language, block in extract_blocks("docs/tutorial.md"):
        if language == "yaml":
            shell.update_config(scale_down_models(yaml.safe_load(block)))
            continue
        for command in split_commands(block):
            if command.startswith("nmtflow serve"):
                shell.check_server(command)
            else:
                shell.run_command(re.sub(r"--preset \S+", "--preset smoke", command))
    return shell


def test_tutorial_scores_every_model(tutorial):
    rows = (tutorial.directory / "results/en-de/scores.tsv").read_text().splitlines()[1:]
    assert {row.split("\t")[0] for row in rows} == {"teacher", "student", "small"}


def test_tutorial_translations_keep_tags_and_terms(tutorial):
    assert re.search("<b>.*</b>", tutorial.find_output("<b>snow</b>").stdout)
    assert "Velo" in tutorial.find_output("--dictionary").stdout


def test_tutorial_change_trains_nothing_again(tutorial):
    status = tutorial.find_output("nmtflow run -n").stdout
    assert set(re.findall(r"(?m)^ +(\w+) +train\.", status)) == {"done"}
    assert re.search(r"(?m)^ +new +quantize\.small", status)


def test_readme_quick_start_translates_a_file(tmp_path, datasets, tutorial):
    """The tutorial's data, model sizes and store are reused, so that nothing is trained twice."""
    for prefix, name in {"train": "small", "dev": "dev", "test": "test"}.items():
        write_parallel_files(tmp_path / "data" / prefix, datasets[name])
    store_path = "results/en-de/.store"
    shutil.copytree(tutorial.directory / store_path, tmp_path / "mine" / store_path)
    shell, config = Shell(tmp_path), tutorial.read_config()
    for _, block in extract_blocks("README.md", "Train on your own corpus"):
        for command in split_commands(block):
            is_init = command.startswith("nmtflow init")
            shell.run_command(command + " --preset smoke" * is_init)
            if command.startswith("cd "):
                shell.update_config({key: config[key] for key in ("teacher", "students")})
    assert len((tmp_path / "mine/test.de").read_text("utf-8").splitlines()) == PAIR_COUNTS["test"]
    assert (tmp_path / "mine/results/en-de/report.html").is_file()

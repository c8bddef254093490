import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from pretrained_models import save_random_model
from project import ROOT, run_nmtflow

from nmtflow import Translator
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.export.convert import export_model
from nmtflow.export.runtime import ExportedTranslator
from nmtflow.export.runtime_package import RUNTIME_REQUIREMENTS

LINES = [source for source, _ in generate_synthetic_pairs("test", "en", "de")]


def test_exported_model_matches_original(smoke, tmp_path):
    model_directory = smoke.results / "models/teacher"
    export_model(model_directory, tmp_path / "out", "float32")
    lines = [line for line in LINES if line.replace(" ", "").replace(".", "").isalpha()][:40]
    lines = [line for line in lines if "Mr" not in line]
    expected = Translator(model_directory, precision="fp32", beam=1).translate(lines)
    assert ExportedTranslator(tmp_path / "out", beam=1).translate(lines) == expected


def test_example_script_preserves_entities_and_line_count(smoke, tmp_path):
    run_nmtflow("export", smoke.results / "models/student", "--out", tmp_path / "out")
    command = [sys.executable, tmp_path / "out/example.py"]
    text = "Pay 7,700,114 to NL0044455501\n\nThe <b>book</b>\n"
    lines = subprocess.run(
        command, input=text, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert (lines[0].count("7.700.114"), lines[0].count("NL0044455501"), lines[1]) == (1, 1, "")
    assert "</b>" in lines[2]


def test_scored_beam_is_the_default_of_a_model_and_of_its_copies(smoke, tmp_path):
    model_directory = shutil.copytree(smoke.results / "models/student", tmp_path / "model")
    scored = (smoke.results / "translations/student/test.de").read_text().splitlines()
    assert Translator(model_directory).translate(LINES) == scored
    (model_directory / "decoding.json").write_text('{"beam": 3, "length_penalty": 4}')
    export_model(model_directory, tmp_path / "out", "int8")
    for load, directory in ((Translator, model_directory), (ExportedTranslator, tmp_path / "out")):
        default, explicit, other = (
            load(directory, **options).translate(LINES[:40])
            for options in ({}, {"beam": 3, "length_penalty": 4}, {"length_penalty": 0})
        )
        assert default == explicit != other


def test_runtime_requirements_are_those_of_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["export"]
    assert set(RUNTIME_REQUIREMENTS) <= set(requirements)


@pytest.mark.slow
def test_runtime_installs_without_torch_snakemake_or_numba(tmp_path):
    def run_command(*command, text=None):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        options = {"env": environment, "input": text, "capture_output": True, "text": True}
        completed = subprocess.run(command, cwd=tmp_path, **options)
        assert completed.returncode == 0, completed.stderr
        return completed.stdout

    shutil.unpack_archive(ROOT / "tests/compatibility/fixtures/models_format_2.tar.xz", tmp_path)
    export_model(tmp_path / "transformer", tmp_path / "native", "int8")
    export_model(save_random_model("t5", tmp_path / "t5"), tmp_path / "pretrained", "int8", "en-fr")
    run_command(sys.executable, "-m", "venv", "--without-pip", "environment")
    python = tmp_path / "environment/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run_command(
        *pip, "install", "--no-compile", "-c", ROOT / "requirements.txt", "./pretrained/runtime"
    )
    packages = {line.partition("==")[0] for line in run_command(*pip, "freeze").lower().split()}
    assert "ctranslate2" in packages
    assert not packages & {"torch", "snakemake", "numba", "transformers", "pandas"}
    lines = ["Mr Smith paid $1,250.50 on 5 March 2021. He left.", "The <b>bóok</b> Ã© “is” 😀"]
    # `export` is the fixture's released export.
    for name in ("native", "pretrained", "export"):
        output = run_command(python, f"{name}/example.py", text="\n".join(lines))
        assert output.splitlines() == ExportedTranslator(tmp_path / name).translate(lines)


def test_lstm_export_error_names_architecture_setting(smoke, tmp_path):
    result = run_nmtflow(
        "export", smoke.results / "models/lstm", "--out", tmp_path / "out", check=False
    )
    assert "architecture: transformer" in result.stderr
    assert not list(tmp_path.iterdir())

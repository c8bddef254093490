import os
import shutil
import subprocess

import pytest
from project import Project

from nmtflow.utils.files import read_lines


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("conda") or shutil.which("micromamba")), reason="needs conda or micromamba"
)
def test_jobs_run_in_conda_environments_with_fast_align(tmp_path, monkeypatch):
    if not shutil.which("conda"):
        options = ["--yes", "--prefix", tmp_path / "conda", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, "conda"], check=True)
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{tmp_path}/conda/bin")
    monkeypatch.setenv("PIP_COMPILE", "0")
    project = Project(tmp_path).create_files(align={"aligner": "fast_align"})
    target = "results/en-de/models/teacher"
    terminal = project.run_snakemake(target, "--sdm", "conda").stderr
    assert terminal.count("Environment for") == 2
    (links_path,) = project.results.glob("stages/fast_align/R/*/links.txt.zst")
    links = list(read_lines(links_path))
    assert sum("0-0" in line.split() for line in links) > 0.8 * len(links) > 500
    assert (project.results / "models/teacher/weights.safetensors").exists()
    (site_packages,) = tmp_path.glob(".snakemake/conda/*/lib/python3.11/site-packages/torch")
    assert site_packages.with_name("transformers").exists()

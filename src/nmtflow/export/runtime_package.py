"""Write the installable package that runs an exported model without torch, Snakemake or Numba."""

import ast
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from nmtflow.version import __version__

RUNTIME_MODULE = "nmtflow.export.runtime"
RUNTIME_REQUIREMENTS = [
    "babel>=2.16", "ctranslate2>=4.5", "ftfy>=6.3", "langcodes>=3.5", "lxml>=5.3", "numpy>=2.0",
    "pydantic>=2.9", "pyicu-wheels>=2.15", "regex>=2024.9", "rjieba>=0.2", "sacremoses>=0.1.1",
    "sentencepiece>=0.2", "sentencex>=1.0", "xopen>=2.1",
]  # fmt: skip
_SOURCE_ROOT = Path(__file__).parents[2]
_PROJECT_TEMPLATE = """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "nmtflow-runtime"
version = "{version}"
description = "Runs the models that nmtflow exported. It is a subset of the nmtflow package."
license = "Apache-2.0"
requires-python = ">=3.11"
dependencies = {dependencies}

[tool.hatch.build.targets.wheel]
packages = ["nmtflow"]
ignore-vcs = true
"""


def write_runtime_package(output_directory: Path, extra_requirements: list[str]) -> None:
    """Write a pip project with the modules that RUNTIME_MODULE imports."""
    for path in list_runtime_files():
        destination = output_directory / path.relative_to(_SOURCE_ROOT)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, destination)
    dependencies = json.dumps(RUNTIME_REQUIREMENTS + extra_requirements, indent=4)
    (output_directory / "pyproject.toml").write_text(
        _PROJECT_TEMPLATE.format(version=__version__, dependencies=dependencies)
    )


def list_runtime_files() -> set[Path]:
    """Return the transitive closure of RUNTIME_MODULE's top-level imports within nmtflow."""
    files: set[Path] = set()
    pending_modules = [RUNTIME_MODULE]
    while pending_modules:
        module = pending_modules.pop()
        base_path = _SOURCE_ROOT.joinpath(*module.split("."))
        path = base_path / "__init__.py" if base_path.is_dir() else base_path.with_suffix(".py")
        if module.partition(".")[0] == "nmtflow" and path not in files and path.is_file():
            files.add(path)
            pending_modules += [module.rpartition(".")[0], *_iter_imported_names(path)]
    return files


def _iter_imported_names(path: Path) -> Iterator[str]:
    """Yield `module.name` and `module` for each top-level `from module import name`."""
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            yield statement.module
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)

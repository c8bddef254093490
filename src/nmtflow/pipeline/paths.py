"""Where the workflow's files are: in an installed wheel, or in a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_INSTALLED_ROOT = _PACKAGE_DIRECTORY / "workflow_files"

WORKFLOW_ROOT = _INSTALLED_ROOT if _INSTALLED_ROOT.is_dir() else _PACKAGE_DIRECTORY.parents[1]
"""Holds workflow/, rules/, scripts/ and envs/."""
SNAKEFILE = str(WORKFLOW_ROOT / "workflow" / "Snakefile")

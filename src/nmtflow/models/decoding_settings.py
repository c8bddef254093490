"""The beam size and length penalty that a model was scored with, which are its defaults.

They are not in model.json, since changing them must not change a model's digest or cache key.
"""

import glob
from contextlib import suppress
from pathlib import Path
from typing import Any

from nmtflow.config.evaluation import DecodingConfig
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import DECODING_FILE, read_json, write_json


def read_decoding_settings(model_directory: Path) -> DecodingConfig:
    path = model_directory / DECODING_FILE
    try:
        settings = read_json(path) if path.is_file() else _read_project_settings(model_directory)
        return DecodingConfig.model_validate(settings)
    except ValueError as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:3])
        raise UserError(f"{path} is damaged: {cause}. Correct or delete it.") from None


def write_decoding_settings(model_directory: Path, settings: DecodingConfig) -> None:
    path, content = model_directory / DECODING_FILE, settings.model_dump()
    try:
        is_current = read_json(path) == content
    except (FileNotFoundError, ValueError):
        is_current = False
    if not is_current:
        write_json(path, content)


def _read_project_settings(model_directory: Path) -> Any:
    """Return the settings of the last evaluation of a model that an earlier version published."""
    directory = model_directory.resolve()
    records = directory.parent.parent / ".store/current"
    paths = [
        path
        for stage in ("evaluate", "translate")
        for path in records.glob(f"{stage}.{glob.escape(directory.name)}@*.json")
    ]
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
        with suppress(ValueError, LookupError):
            return read_json(path)["settings"]["decode"]
    return {}

"""Provenance of a pair's results: settings, input digests, library versions and run times."""

import platform
import re
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import yaml

from nmtflow.utils.errors import redact_urls
from nmtflow.version import __version__

LIBRARIES = ("torch", "numpy", "numba", "sentencepiece", "sacrebleu", "sacremoses")
_STAGE_ALIASES = {"merge": "retranslate"}


@dataclass(frozen=True)
class Provenance:
    settings: dict[str, Any]
    digests: dict[str, str]
    """The digest of each of the user's files, by path."""
    job_seconds: dict[str, float]
    """The run time of each job, by job name."""

    def format_config(self) -> str:
        """Return `settings` as YAML, without the credentials in URLs."""
        settings = yaml.safe_dump(self.settings, sort_keys=False, allow_unicode=True)
        # Strip the digest of a redacted URL too: it would allow offline password guessing.
        return re.sub(r"(https?://\S*)#[0-9a-f]{16}", r"\1", redact_urls(settings))

    def sum_stage_seconds(self) -> dict[str, int]:
        """Return the run time in seconds by stage. Training is listed separately for each model."""
        stage_seconds: Counter[str] = Counter()
        for job_name, seconds in self.job_seconds.items():
            stage, _, model_name = job_name.partition(".")
            name = f"train {model_name}" if stage == "train" else _STAGE_ALIASES.get(stage, stage)
            stage_seconds[name] += round(seconds)
        return stage_seconds

    @staticmethod
    def get_versions() -> dict[str, str]:
        versions = {"nmtflow": __version__, "Python": platform.python_version()}
        return versions | {name: version(name) for name in LIBRARIES}

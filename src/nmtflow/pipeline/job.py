"""A rule with its wildcards filled in. Snakemake pickles these types into each job's script."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

RESULT_DIRECTORY_OUTPUT = "result"
"""An output of this name is the whole stored result, for a stage whose entries vary in number."""

TRAINING_ROLES = ("R", "A", "F", "B", "domain")
"""Reference, automatic (distilled), forward-translated, back-translated and in-domain corpora."""


class JobOutput(NamedTuple):
    job_name: str
    entry: str
    """A file or directory at the top level of the job's stored result."""
    path: Path
    """The path to the entry through the job's declared output."""


class UserFile(NamedTuple):
    path: Path
    digest: str | None
    """None for a file that a rule of the user's has yet to write."""
    is_generated: bool


@dataclass(frozen=True)
class Job:
    name: str
    """The stage, a dot and the subject: `train.teacher`."""
    rule_name: str
    directory: Path
    """`<results>/<pair>/stages/<stage>/<subject>/<fingerprint>`"""
    settings: dict[str, Any]
    inputs: dict[str, JobOutput]
    """By role. The roles of `inputs` and `files` are part of the cache key."""
    files: dict[str, UserFile]
    outputs: dict[str, bool]
    """The name of each declared output, and whether it is a directory."""
    labels: dict[str, Any]
    """Values for the stage that are not part of the cache key."""
    shard_jobs: list[str]
    """The jobs that fill its checkpoint directory before it runs. They share its cache key."""
    is_volatile: bool
    """Whether a rule of the user's can change this job's inputs during a run."""

    @property
    def stage(self) -> str:
        return self.name.partition(".")[0]

    @property
    def shard(self) -> tuple[int, int] | None:
        """The zero-based shard index and the shard count. Index -1 is the step before them."""
        return self.labels.get("shard")

    @property
    def key_stage(self) -> str:
        return "merge" if self.stage == "retranslate" else self.stage

    @property
    def shard_suffix(self) -> str:
        return f".{self.shard[0] + 1}-of-{self.shard[1]}" if self.shard else ""

    @property
    def pair_directory(self) -> Path:
        return self.directory.parents[3]

    @property
    def upstream_jobs(self) -> list[str]:
        return sorted({*(output.job_name for output in self.inputs.values()), *self.shard_jobs})


class Publication(NamedTuple):
    """A stable path under the pair's directory, and the stored file that it is a copy of."""

    path: str
    output: JobOutput
    member: str = ""
    """The file within the entry, if only that is published."""

    def get_source(self, key: str) -> str:
        """Return the source's path relative to the store."""
        return Path(key, self.output.entry, self.member).as_posix()


@dataclass(frozen=True)
class JobRequest:
    """What a rule passes to `run_cached`."""

    job: Job
    device: str
    checkpoint_seconds: float
    use_tensorboard: bool
    attempt_path: Path
    forcing_run: str | None
    """With `--forcerun`: the run's identifier. A result stored by another run is replaced."""


@dataclass(frozen=True)
class PublishRequest:
    """What a rule passes to `publish_outputs`."""

    pair_directory: Path
    publications: list[Publication]
    dependents: list[Publication]
    """Those that were derived from `publications`, and must not outlive a change to them."""
    attempt_path: Path

"""The config of the machine or cluster. It is not part of any cache key."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from nmtflow.config.base import BaseConfig, Count, PositiveFloat

MANAGED_SBATCH_OPTIONS = {
    "--nodes|-N": "nodes",
    "--cpus-per-task|-c|--cpus-per-gpu": "threads",
    "--time|-t": "minutes",
    "--partition|-p": "partition",
    "--gpus|-G|--gpus-per-node|--gpus-per-task": "gpus",
    "--ntasks|-n|--ntasks-per-node|--ntasks-per-gpu|--array|-a|--clusters|-M|--wrap|--wait|-W"
    "|--test-only|--comment|--chdir|-D|--output|-o|--export|--quiet|-Q": None,
}
"""The options that `sbatch_args` must not hold, and the rule's setting to use instead."""
GPU_GRES_PATTERN = re.compile(r"gpu(?::(?!\d+$)([^:]+))?(?::(\d+))?")
"""Its groups are the type and the count."""


def _wrap_string(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _check_sbatch_args(arguments: list[str]) -> list[str]:
    """Split `--option value` in two, and reject the options that the workflow sets itself."""
    words = []
    for argument in arguments:
        words += argument.split(maxsplit=1) if re.match(r"-[\w-]+\s", argument) else [argument]
    for word in words:
        option = word.partition("=")[0] if word.startswith("--") else word[:2]
        for options, key in MANAGED_SBATCH_OPTIONS.items():
            if option in options.split("|"):
                hint = f"; set the rule's `{key}` instead" if key else ""
                raise ValueError(f"{option} is set by nmtflow{hint}")
    if re.search(r"--gres[= ](\S+,)?gpu\b", " ".join(words)):
        raise ValueError("--gres must not request GPUs; set the rule's `gpus` instead")
    return words


Device = Literal["auto", "cpu", "cuda"]
SlurmName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.,@+-]+$")]
SlurmExpression = Annotated[str, StringConstraints(pattern=r"^\S+$")]
StringList = Annotated[list[str], BeforeValidator(_wrap_string)]
StageName = Literal[
    "download", "read", "clean", "holdout", "dedup", "screen", "mix", "tokenize", "align",
    "fast_align", "encode", "train", "retranslate", "merge", "evaluate", "report",
    "adopt", "swap", "sift", "embed", "extend", "prune", "ensemble", "drafts", "gate", "translate",
    "quantize", "ngrams", "fuse", "respell", "score", "threshold",
]  # fmt: skip
SbatchArguments = Annotated[StringList, AfterValidator(_check_sbatch_args)]


class ResourcesConfig(BaseConfig):
    """The resources that one job requests. Threads, memory and GPUs are per node."""

    threads: Count = 1
    """The number of CPU cores. In a local run it is capped at `--cores`."""
    memory_gb: PositiveFloat = 4
    """The memory limit on a cluster, in GB. It is doubled each time the job runs out of memory."""
    minutes: Count = 240
    """The time limit on a cluster, in minutes. Training and re-translation jobs that reach it
    resume in a new job. It is lowered to the limit of the partition, QOS or account.
    """
    gpus: int = Field(0, ge=0)
    """The number of GPUs per node. Only the `train` rule can use more than one."""
    nodes: Count = 1
    """The number of cluster nodes. Only the `train` rule can use more than one."""
    partition: SlurmName | None = None
    """The SLURM partition, in place of `cpu_partition` or `gpu_partition`."""
    sbatch_args: SbatchArguments = []
    """Further options for sbatch, such as `--exclusive`. They override `account`, `qos`,
    `constraint`, `gres` and `memory_gb`.
    """
    shards: Count | None = None
    """The number of jobs that `clean`, `score`, `screen`, `tokenize`, `align` or `encode` is split
    into. By default it is one for each five million pairs, or for each million in `score`. It does
    not affect the result.
    """


DEFAULT_RESOURCES: dict[StageName, ResourcesConfig] = {
    "clean": ResourcesConfig(threads=8),
    "score": ResourcesConfig(threads=8, memory_gb=16, minutes=720),
    "screen": ResourcesConfig(threads=8, memory_gb=8),
    "tokenize": ResourcesConfig(threads=8, memory_gb=8),
    "align": ResourcesConfig(threads=8, memory_gb=8),
    "fast_align": ResourcesConfig(threads=8, memory_gb=16, minutes=720),
    "encode": ResourcesConfig(threads=8, memory_gb=8),
    "train": ResourcesConfig(threads=8, memory_gb=32, minutes=1440, gpus=1),
    "retranslate": ResourcesConfig(threads=8, memory_gb=16, minutes=720, gpus=1),
    "sift": ResourcesConfig(threads=8, memory_gb=8),
    "ngrams": ResourcesConfig(memory_gb=32),
    "fuse": ResourcesConfig(threads=4, memory_gb=16, minutes=120, gpus=1),
    "gate": ResourcesConfig(threads=4, memory_gb=16, minutes=120, gpus=1),
    "translate": ResourcesConfig(threads=4, memory_gb=16, minutes=120, gpus=1),
    "evaluate": ResourcesConfig(threads=4, memory_gb=16, minutes=120, gpus=1),
}


class SiteConfig(BaseConfig):
    """The contents of site.yaml, which is in the same directory as the config by default."""

    device: Device = "auto"
    """The compute device. `auto` uses a GPU if the job has one, and `cpu` never uses a GPU."""
    checkpoint_minutes: PositiveFloat = 5
    """The maximum training time between two checkpoints, in minutes."""
    tensorboard: bool = False
    """Write the validation metrics of each training to logs/tensorboard/. It requires the
    `tensorboard` extra.
    """
    free_above_gb: PositiveFloat | None = 0.2
    """The plain text size of a corpus, in GB, above which its intermediate data is deleted once no
    job needs it. With `null`, it is always kept.
    """
    check_disk_space: bool = True
    """Refuse to start a run if its estimated peak disk use exceeds the free space."""
    account: SlurmName | None = None
    """The SLURM account."""
    cpu_partition: SlurmName | None = None
    """The SLURM partition for jobs without a GPU. By default it is the cluster's default."""
    gpu_partition: SlurmName | None = None
    """The SLURM partition for jobs with a GPU."""
    gpu_model: SlurmName | None = None
    """The GPU type to request from SLURM, as in `--gres=gpu:TYPE:N`."""
    qos: SlurmName | None = None
    """The SLURM quality of service."""
    constraint: SlurmExpression | None = None
    """The node features to request, as in `--constraint`. A job without a GPU requests them only
    if its partition has them.
    """
    gres: SlurmExpression | None = None
    """Generic resources per node, as in `--gres`. A job without a GPU requests only those that its
    partition has. An entry `gpu:TYPE` has the meaning of `gpu_model`.
    """
    sbatch_args: SbatchArguments = []
    """Options for sbatch that precede the `sbatch_args` of every rule."""
    setup: StringList = []
    """Bash commands that run before each cluster job, such as `module load cuda`."""
    rules: dict[StageName, ResourcesConfig] = {}
    """Resource overrides by rule name. Omitted values keep the default of that rule."""

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        gpu_type, gpu_count = self._parse_gpu_gres()
        if gpu_type and self.gpu_model not in (None, gpu_type):
            raise ValueError(f"gres has the GPU type {gpu_type}, but gpu_model is {self.gpu_model}")
        for stage in sorted({*DEFAULT_RESOURCES, *self.rules}):
            resources = self.get_resources(stage)
            if resources.nodes > 1 and stage != "train":
                raise ValueError(f"rules.{stage}.nodes must be 1: only `train` can use more")
            if gpu_count and resources.gpus not in (0, int(gpu_count)):
                raise ValueError(
                    f"gres has the GPU count {gpu_count}, but rules.{stage}.gpus is "
                    f"{resources.gpus}. Remove the count from gres"
                )
        return self

    def get_resources(self, stage: StageName) -> ResourcesConfig:
        """Return the default resources of `stage`, updated with the values set in `rules`.

        With `device: cpu`, the default is no GPU unless a GPU partition or type is set.
        """
        overrides = self.rules.get(stage, ResourcesConfig()).model_dump(exclude_unset=True)
        if self.device == "cpu" and not (self.gpu_partition or self.get_gpu_model()):
            overrides.setdefault("gpus", 0)
        return DEFAULT_RESOURCES.get(stage, ResourcesConfig()).model_copy(update=overrides)

    def get_gpu_model(self) -> str | None:
        return self.gpu_model or self._parse_gpu_gres()[0]

    def list_other_gres(self) -> list[str]:
        """Return the entries of `gres` that are not GPUs."""
        entries = self.gres.split(",") if self.gres else []
        return [entry for entry in entries if not GPU_GRES_PATTERN.fullmatch(entry)]

    def _parse_gpu_gres(self) -> tuple[str | None, str | None]:
        matches = filter(None, map(GPU_GRES_PATTERN.fullmatch, (self.gres or "").split(",")))
        return next(((match[1], match[2]) for match in matches), (None, None))

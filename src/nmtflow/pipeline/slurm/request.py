"""What one job requests from SLURM, and the sbatch options for it."""

import argparse
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

RESUMABLE_STAGES = {"train", "retranslate"}
MAX_WARNING_SECONDS = 180


@dataclass(frozen=True)
class SlurmRequest:
    """The fields have the names of site.yaml. Threads, memory, GPUs and `gres` are per node."""

    stage: str
    threads: int
    memory_mb: int | None
    """None if `sbatch_args` request the memory."""
    minutes: int
    gpus: int = 0
    nodes: int = 1
    gpu_model: str | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gres: tuple[str, ...] = ()
    """The generic resources other than GPUs."""
    sbatch_args: tuple[str, ...] = ()
    overridden_fields: frozenset[str] = frozenset()
    """The fields whose value comes from `sbatch_args`."""

    @classmethod
    def from_resources(cls, stage: str, threads: int, resources: Mapping[str, Any]) -> Self:
        """`resources` are a Snakemake job's, so that `--set-resources` and `use rule` apply."""
        resource_names = {
            "gpu_model": "gpu_model", "account": "slurm_account", "partition": "slurm_partition",
            "qos": "qos", "constraint": "constraint", "gres": "gres",
        }  # fmt: skip
        values: dict[str, Any] = {
            field: str(resources[name])
            for field, name in resource_names.items()
            if resources.get(name) is not None
        }
        overrides, sbatch_args = _extract_overrides(shlex.split(resources.get("slurm_extra") or ""))
        values |= overrides
        values["gres"] = tuple(filter(None, values.get("gres", "").split(",")))
        has_memory_option = any(
            argument.partition("=")[0] in ("--mem", "--mem-per-cpu", "--mem-per-gpu")
            for argument in sbatch_args
        )
        return cls(
            stage,
            threads,
            None if has_memory_option else resources.get("mem_mb"),
            resources["runtime"],
            resources.get("gpu") or 0,
            resources.get("nodes") or 1,
            sbatch_args=tuple(sbatch_args),
            overridden_fields=frozenset(overrides),
            **values,
        )

    def get_allocation(self) -> dict[str, int]:
        """Return the values that the job's own Snakemake process uses, by resource name."""
        return {
            "threads": self.threads,
            "mem_mb": self.memory_mb or 0,
            "runtime": self.minutes,
            "gpu": self.gpus,
            "nodes": self.nodes,
        }

    def format_options(self) -> list[str]:
        # Unlike --gpus, --gres is per node, and every node selection plugin supports it.
        gpu_gres = ":".join(filter(None, ["gpu", self.gpu_model, str(self.gpus)]))
        options = {
            "account": self.account,
            "partition": self.partition,
            "qos": self.qos,
            "constraint": self.constraint,
            "nodes": self.nodes,
            "ntasks-per-node": 1,
            "cpus-per-task": self.threads,
            "mem": self.memory_mb,
            "time": self.minutes,
            "gres": ",".join([gpu_gres] * bool(self.gpus) + list(self.gres)),
            "signal": self._format_signal() if self.stage in RESUMABLE_STAGES else None,
        }
        arguments = [f"--{name}={value}" for name, value in options.items() if value]
        return [*arguments, *self.sbatch_args]

    def _format_signal(self) -> str:
        """SIGTERM precedes the time limit. It goes to the batch script, or else to srun's ranks."""
        recipient = "B:" if self.nodes == 1 else ""
        return f"{recipient}TERM@{min(MAX_WARNING_SECONDS, 15 * self.minutes)}"


def _extract_overrides(sbatch_args: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return the options that replace a field of SlurmRequest, and the other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flags in (["--account", "-A"], ["--qos", "-q"], ["--constraint", "-C"], ["--gres"]):
        parser.add_argument(*flags, nargs="?", default=argparse.SUPPRESS, const="")
    overrides, other_arguments = parser.parse_known_args(sbatch_args)
    return vars(overrides), other_arguments

"""The script that sbatch runs for a job, and the environment that it inherits."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from nmtflow.pipeline.gpus import VISIBLE_DEVICES_VARIABLES

ALLOCATION_VARIABLE = "NMTFLOW_ALLOCATION"
SUCCESS_STATUS = "done"
CLIENT_VARIABLES = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}


def format_batch_script(
    command: str, setup: Sequence[str], allocation: Mapping[str, int], status_path: Path
) -> str:
    """The script writes SUCCESS_STATUS to `status_path`, or which line of `setup` failed.

    That file outlasts SLURM's record of the job.
    """
    redirection = f">{shlex.quote(str(status_path))}"
    lines = ["#!/usr/bin/env bash"]
    for line in setup:
        failure = shlex.quote(f"site.yaml: the setup command `{line}` failed")
        lines.append(f"eval {shlex.quote(line)} || {{ echo {failure} {redirection}; exit 1; }}")
    lines += [
        f"cd {shlex.quote(str(Path.cwd()))} || exit 1",
        f"export {ALLOCATION_VARIABLE}={shlex.quote(json.dumps(allocation))}",
        f"{command} &",
        # SLURM may signal only this shell. The trap ends `wait` while the command still runs.
        "trap 'kill -TERM $! 2>/dev/null' TERM",
        "until wait $!; do kill -0 $! 2>/dev/null || exit 1; done",
        f"echo {SUCCESS_STATUS} {redirection} || true",
    ]
    return "\n".join(lines) + "\n"


def read_allocation() -> dict[str, int]:
    """Return the resources that this cluster job was submitted with. Empty outside one."""
    return dict(json.loads(os.environ.get(ALLOCATION_VARIABLE, "{}")))


def remove_allocation_variables() -> None:
    """A launcher that is itself a SLURM job must not pass its own allocation on to its jobs."""
    if "SLURM_JOB_ID" not in os.environ:
        return
    for name in os.environ.keys() - CLIENT_VARIABLES:
        is_device_list = name in (*VISIBLE_DEVICES_VARIABLES, "GPU_DEVICE_ORDINAL")
        if is_device_list or name.startswith(("SLURM_", "SRUN_")):
            del os.environ[name]

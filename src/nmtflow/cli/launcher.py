"""Start Snakemake in this process, to execute the workflow or only to evaluate its rules."""

import gc
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from nmtflow.config.experiment import ExperimentConfig
from nmtflow.pipeline.monitor import exit_quietly_on_sigint
from nmtflow.pipeline.paths import SNAKEFILE, WORKFLOW_ROOT
from nmtflow.pipeline.run import RunSnapshot, WorkflowRun
from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import count_available_cores

PROFILE_DIRECTORY = WORKFLOW_ROOT / "workflow" / "profiles"


def find_snakefile() -> Path:
    """Return the work directory's Snakefile if it imports the workflow, or else the workflow."""
    path = Path("Snakefile")
    is_importing = path.is_file() and b"nmtflow import SNAKEFILE" in path.read_bytes()
    return path if is_importing else Path(SNAKEFILE)


def execute_workflow(
    experiment: ExperimentConfig, targets: Sequence[str], use_slurm: bool, arguments: Sequence[str]
) -> None:
    """Run Snakemake, which exits the process. `arguments` override the defaults given here."""
    if use_slurm and not shutil.which("sbatch"):
        raise UserError("--slurm needs SLURM's sbatch, which is not on the PATH.")
    if any(argument.startswith(("--config", "-C")) for argument in arguments):
        raise UserError("Give the config to nmtflow run, before `--`, with --configfile or --set.")
    exit_quietly_on_sigint()
    # Collections would take a tenth of a run with nothing to do. RunMonitor enables them again.
    gc.disable()
    from snakemake.cli import main

    WorkflowRun(RunSnapshot(experiment), is_quiet=True)
    defaults = ["--snakefile", find_snakefile(), "--scheduler", "greedy", "--nolock"]
    if "-n" not in arguments:
        defaults += ["--quiet", "rules", "host", "reason", "progress"]
    if use_slurm:
        defaults += ["--profile", PROFILE_DIRECTORY / "slurm"]
    else:
        defaults += ["--cores", str(count_available_cores())]
    sys.argv = [
        "snakemake",
        *targets,
        *map(str, defaults),
        "--workflow-profile",
        "none",
        *arguments,
    ]
    main(sys.argv[1:])


def load_rules(experiment: ExperimentConfig) -> WorkflowRun:
    """Parse the Snakefile. Nothing is locked or written."""
    from snakemake.api import SnakemakeApi
    from snakemake.settings.types import OutputSettings, ResourceSettings

    run = WorkflowRun(RunSnapshot(experiment))
    with SnakemakeApi(OutputSettings(enable_file_logging=False)) as api:
        try:
            api.workflow(ResourceSettings(cores=1), snakefile=find_snakefile()).dag()
        except Exception as error:
            raise UserError(f"{find_snakefile()}: {type(error).__name__}: {error}") from None
    return run

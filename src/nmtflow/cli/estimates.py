"""Print what each pending job will request, and its estimated time and disk use."""

from collections.abc import Sequence

from rich.filesize import decimal

from nmtflow.config.experiment import ExperimentConfig
from nmtflow.pipeline.default_resources import count_gpus, get_job_resources
from nmtflow.pipeline.disk import check_disk_space, estimate_disk_use, measure_free_space
from nmtflow.pipeline.estimates import estimate_result_bytes, estimate_seconds, has_unknown_speed
from nmtflow.pipeline.gpus import list_visible_gpus
from nmtflow.pipeline.job_states import JobState
from nmtflow.pipeline.slurm.dry_run import check_planned_jobs
from nmtflow.pipeline.workload import get_workload
from nmtflow.utils.parallel import count_available_cores

HEADER = ("Job", "Threads", "GPUs", "Memory", "Limit", "Time", "Disk")


def print_estimates(
    experiment: ExperimentConfig, states: Sequence[JobState], use_slurm: bool
) -> None:
    """Without `use_slurm`, estimate for this machine. Raise UserError if the disk is too small."""
    if not (jobs := [state.job for state in states if not state.is_done]):
        return
    site, rows = experiment.site, [HEADER]
    local_gpu_count = 0 if use_slurm or site.device == "cpu" else len(list_visible_gpus())
    core_seconds = gpu_seconds = 0.0
    for job in jobs:
        resources = get_job_resources(site, job)
        thread_count, gpu_count = resources.threads, count_gpus(site, resources)
        if not use_slurm:
            thread_count = min(thread_count, count_available_cores())
            gpu_count = min(gpu_count, local_gpu_count)
        seconds = estimate_seconds(job, thread_count, gpu_count)
        core_seconds += thread_count * seconds
        gpu_seconds += gpu_count * seconds
        is_known = get_workload(job).is_known
        rows.append(
            (
                f"{job.pair_directory.name} {job.name}",
                str(thread_count),
                str(gpu_count),
                f"{resources.memory_gb:g} GB",
                _format_duration(60 * resources.minutes),
                _format_duration(seconds) if is_known and not has_unknown_speed(job) else "?",
                _format_size(estimate_result_bytes(job)) if is_known else "?",
            )
        )
    print(f"\nRequests and estimates {'on the cluster' if use_slurm else 'on this machine'}:")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    disk = estimate_disk_use(site, states)
    print(
        f"Total: {gpu_seconds / 3600:,.2f} GPU-hours and {core_seconds / 3600:,.2f} core-hours. "
        f"Disk: {_format_size(disk.peak_bytes)} at the peak and {_format_size(disk.final_bytes)} "
        f"at the end, of {_format_size(measure_free_space(experiment.results))} free."
    )
    if not all(get_workload(job).is_known for job in jobs):
        print(
            "These figures omit the corpora that are not downloaded or generated yet. "
            "`nmtflow run -- --until download` fetches them."
        )
    if use_slurm:
        check_planned_jobs(site, jobs)
    check_disk_space(site, experiment.results, states)


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _format_size(byte_count: float) -> str:
    return decimal(round(byte_count)) if byte_count else "0"

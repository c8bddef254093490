"""A job's threads and resources, under the names of Snakemake's SLURM plugin."""

import shlex
from typing import Any

from nmtflow.config.site import ResourcesConfig, SiteConfig
from nmtflow.pipeline.attempts import RetryState
from nmtflow.pipeline.cache_slot import CacheSlot
from nmtflow.pipeline.default_resources import get_job_resources
from nmtflow.pipeline.job import Job
from nmtflow.stage_cache.store import Store
from nmtflow.utils.errors import UserError

RESOURCE_NAMES = (
    "mem_mb", "runtime", "gpu", "nodes", "gpu_model", "slurm_account", "slurm_partition", "qos",
    "constraint", "gres", "slurm_extra",
)  # fmt: skip
CACHE_HIT_RESOURCES = ResourcesConfig(threads=1, memory_gb=1, minutes=10)


def is_stored(store: Store, job: Job, forcing_run: str | None) -> bool:
    """Return whether the job will only link its outputs. False while its inputs are missing."""
    if any(file.is_generated for file in job.files.values()):
        return False
    try:
        slot = CacheSlot.from_links(store, job, forcing_run)
    except (UserError, OSError):
        return False
    manifest = slot.read_manifest()
    return manifest is not None and not store.find_damaged_entries(slot.key, manifest)


def select_resources(site: SiteConfig, job: Job, is_cache_hit: bool) -> ResourcesConfig:
    return CACHE_HIT_RESOURCES if is_cache_hit else get_job_resources(site, job)


def get_resource_values(
    site: SiteConfig, resources: ResourcesConfig, retry_state: RetryState
) -> dict[str, Any]:
    """Return `threads` and each of RESOURCE_NAMES. Threads, memory and GPUs are per node."""
    site_partition = site.gpu_partition if resources.gpus else site.cpu_partition
    return {
        "threads": resources.threads,
        "mem_mb": round(resources.memory_gb * retry_state.memory_factor * 1000),
        "runtime": resources.minutes * retry_state.time_factor,
        "gpu": resources.gpus or None,
        "nodes": resources.nodes,
        "gpu_model": site.get_gpu_model() if resources.gpus else None,
        "slurm_account": site.account,
        "slurm_partition": resources.partition or site_partition,
        "qos": site.qos,
        "constraint": site.constraint,
        "gres": ",".join(site.list_other_gres()) or None,
        "slurm_extra": shlex.join([*site.sbatch_args, *resources.sbatch_args]) or None,
    }

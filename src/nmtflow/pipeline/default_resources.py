"""Derive a job's threads, memory and time limit from its workload."""

import math
from typing import cast

from nmtflow.config.site import ResourcesConfig, SiteConfig, StageName
from nmtflow.pipeline.estimates import (
    STAGE_COSTS,
    StageCost,
    estimate_seconds,
    has_unknown_speed,
    is_merging_shards,
    runs_command,
)
from nmtflow.pipeline.job import Job
from nmtflow.pipeline.sharding import STAGE_FUNCTIONS
from nmtflow.pipeline.workload import get_workload

TRAINING_MEMORY_BYTES_PER_PAIR = 20
"""In each rank."""

PAIRS_PER_THREAD = 4000
MAX_REPORT_THREADS = 8
ALIGNMENT_SHARD_THREADS = 2
"""Half of an aligner's time is serial, so more shards at once use the cores better."""
MIN_MINUTES = 30
TIME_LIMIT_FACTOR = 4


def get_job_resources(site: SiteConfig, job: Job) -> ResourcesConfig:
    """Return the stage's resources, with values from the job's workload where `site` sets none."""
    stage, workload = cast(StageName, job.stage), get_workload(job)
    resources = site.get_resources(stage)
    if stage == "score" and not runs_command(job):
        return ResourcesConfig()
    if has_unknown_speed(job) or not (workload.is_known and workload.pair_count):
        return resources
    configured_names = site.rules.get(stage, ResourcesConfig()).model_fields_set

    def apply_defaults(**values: float) -> ResourcesConfig:
        names = values.keys() - configured_names
        return resources.model_copy(update={name: values[name] for name in names})

    bytes_per_pair = 0 if job.shard else STAGE_COSTS.get(stage, StageCost()).memory_bytes_per_pair
    if stage == "train":
        bytes_per_pair = TRAINING_MEMORY_BYTES_PER_PAIR * max(1, resources.gpus)
    resources = apply_defaults(
        threads=_choose_thread_count(job, resources.threads),
        memory_gb=resources.memory_gb + round(bytes_per_pair * workload.pair_count / 1e9),
    )
    if stage not in (*STAGE_COSTS, "train", "retranslate"):
        return resources
    seconds = estimate_seconds(job, resources.threads, count_gpus(site, resources))
    minutes = max(MIN_MINUTES, 10 * math.ceil(TIME_LIMIT_FACTOR * seconds / 600))
    is_resumable = stage in (*STAGE_FUNCTIONS, "train", "retranslate")
    return apply_defaults(minutes=min(minutes, resources.minutes) if is_resumable else minutes)


def count_gpus(site: SiteConfig, resources: ResourcesConfig) -> int:
    return 0 if site.device == "cpu" else resources.gpus * resources.nodes


def _choose_thread_count(job: Job, default_count: int) -> int:
    pair_count = get_workload(job).pair_count
    if job.stage == "report":
        return min(MAX_REPORT_THREADS, math.ceil(pair_count / 5e6))
    if job.stage not in STAGE_FUNCTIONS:
        return default_count
    is_setup = bool(job.shard and job.shard[0] < 0)
    if is_merging_shards(job) or (is_setup and job.stage != "align"):
        return 1
    if job.shard and not is_setup and job.stage in ("screen", "align"):
        return ALIGNMENT_SHARD_THREADS
    return min(default_count, math.ceil(pair_count / PAIRS_PER_THREAD))

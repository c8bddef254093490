"""Estimate a job's time and disk use from its workload.

The constants were fitted to runs on Europarl en-fr, and to the figures in docs/scale.md and
docs/performance.md.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nmtflow.config.model import ModelConfig
from nmtflow.corpus.line_file import list_chunks
from nmtflow.pipeline.job import Job
from nmtflow.pipeline.sharding import STAGE_FUNCTIONS
from nmtflow.pipeline.sizing import count_parameters
from nmtflow.pipeline.workload import get_workload


class StageCost(NamedTuple):
    """Times are in seconds per GB of plain text, and disk sizes in multiples of that text."""

    serial_seconds: float = 0
    parallel_seconds: float = 0
    """CPU time that is divided among the job's threads."""
    setup_seconds: float = 0
    """Before the chunks, if there are shards."""
    merge_seconds: float = 0
    learning_seconds: float = 0
    """The absolute time for a full sample of LEARNING_SAMPLE_BYTES."""
    startup_seconds: float = 2
    """An absolute time too."""
    result_size: float = 0
    """Including published copies."""
    memory_bytes_per_pair: float = 0
    """In the stage's own job, in addition to its default memory."""


STAGE_COSTS = {
    "clean": StageCost(30, 190, setup_seconds=30, merge_seconds=2, result_size=0.38),
    "holdout": StageCost(5, memory_bytes_per_pair=4),
    "dedup": StageCost(15, result_size=0.38, memory_bytes_per_pair=25),
    "threshold": StageCost(15, result_size=0.38, memory_bytes_per_pair=20),
    "screen": StageCost(220, 140, 2, 13, startup_seconds=6, result_size=0.38),
    "mix": StageCost(14, result_size=0.39, memory_bytes_per_pair=40),
    "tokenize": StageCost(15, 90, 8, 2, learning_seconds=10, result_size=0.32),
    "align": StageCost(170, 330, 5, 1, startup_seconds=4, result_size=0.11),
    "fast_align": StageCost(3000, 7000, result_size=0.11),
    "encode": StageCost(15, 1400, 15, 8, learning_seconds=55, result_size=1.9),
    "merge": StageCost(30, result_size=2.3),
    "swap": StageCost(15, result_size=0.32),
    "respell": StageCost(25, result_size=0.32),
    "sift": StageCost(400, 200, result_size=0.32, memory_bytes_per_pair=40),
    "report": StageCost(2, 60, startup_seconds=8),
}
COMPACT_EXAMPLES_SIZE = 1.0
"""The `result_size` of `encode` for a corpus of several chunks, whose ids are stored as uint16."""
FIXED_SECONDS = {"read": 3, "download": 0}
"""Of the jobs whose time does not follow from a corpus's size. Others take DEFAULT_SECONDS."""
DEFAULT_SECONDS = 15
LEARNING_SAMPLE_BYTES = 160e6
ALIGNER_LEARNING_FACTOR = 1.5
"""The time to learn from a pair, in multiples of the time to align it."""
LEARNED_ROLES = {"languages": "tokenize", "model": "tokenize", "aligner": "align", "text": "encode"}
"""The input roles that replace a stage's learning step."""

BYTES_PER_TARGET_TOKEN = 9.5
CPU_CORE_FLOPS = 0.25e12
SLOWDOWN_WITHOUT_BF16, SLOWDOWN_WITHOUT_VNNI = 5, 2.5
"""Of training and of translation, on a CPU that lacks these instructions."""
GPU_FLOPS = {"transformer": 330e12, "lstm": 60e12}
GPU_STEP_SECONDS = 0.003
GPU_TRANSLATION_SECONDS_PER_GB = 380
"""For BASE_PARAMETER_COUNT weights at beam 5. A smaller model waits for the host."""
CORE_TRANSLATION_SECONDS_PER_GB = 55_000
BASE_PARAMETER_COUNT = 54e6


def runs_command(job: Job) -> bool:
    """Return whether the job starts a user's command, whose speed and needs are unknown."""
    is_shard = bool(job.shard and job.shard[0] >= 0)
    return "command" in job.settings and (is_shard or not (job.shard or job.shard_jobs))


def has_unknown_speed(job: Job) -> bool:
    """Return whether the job runs a command, or a model whose size the config does not state."""
    runs_model = job.stage in ("train", "retranslate")
    return runs_command(job) or (runs_model and get_workload(job).model is None)


def estimate_seconds(job: Job, thread_count: int, gpu_count: int) -> float:
    """Return the job's wall time on this machine's type of CPU, or on GPUs of the H100's class."""
    if has_unknown_speed(job):
        return 0
    if job.stage == "train":
        return _estimate_training_seconds(job, thread_count, gpu_count)
    if job.stage == "retranslate":
        return _estimate_translation_seconds(job, thread_count, gpu_count)
    if not (cost := STAGE_COSTS.get(job.stage)):
        return FIXED_SECONDS.get(job.stage, DEFAULT_SECONDS)
    byte_count = get_workload(job).byte_count
    chunk_seconds = (cost.serial_seconds + cost.parallel_seconds / thread_count) * byte_count / 1e9
    learning_seconds = _estimate_learning_seconds(job, chunk_seconds)
    merge_seconds = cost.merge_seconds * byte_count / 1e9
    if job.shard and job.shard[0] < 0:
        return cost.startup_seconds + learning_seconds + cost.setup_seconds * byte_count / 1e9
    if job.shard:
        return cost.startup_seconds + chunk_seconds / job.shard[1]
    if is_merging_shards(job):
        return cost.startup_seconds + merge_seconds
    return cost.startup_seconds + learning_seconds + chunk_seconds + merge_seconds


def estimate_result_bytes(job: Job) -> float:
    """Return the size of the job's result and its published copies. A shard has none."""
    workload = get_workload(job)
    if job.stage == "train":
        return 2 * 4 * count_parameters(workload)
    result_size = STAGE_COSTS.get(job.stage, StageCost()).result_size
    if job.stage == "encode" and _count_chunks(job) > 1:
        result_size = COMPACT_EXAMPLES_SIZE
    return 0 if job.shard else result_size * workload.byte_count


def estimate_checkpoint_bytes(job: Job) -> float:
    """Return the size that the job's checkpoint directory has when the result is complete."""
    workload = get_workload(job)
    if job.stage == "train":
        # Two checkpoints with Adam's moments, and the snapshots that are averaged.
        snapshot_count = ModelConfig(**workload.model or {}).average
        return (2 * 3 + snapshot_count) * 4 * count_parameters(workload)
    if job.stage == "merge":
        return 0.2 * workload.byte_count
    # The chunks of `screen` hold only scores, and those of `encode` become its result.
    copy_count = (job.stage in STAGE_FUNCTIONS and job.stage not in ("screen", "encode")) + (
        job.stage == "clean" and bool(job.shard_jobs)
    )
    return copy_count * estimate_result_bytes(job)


def _count_chunks(job: Job) -> int:
    return len(list_chunks(round(get_workload(job).pair_count)))


def _estimate_learning_seconds(job: Job, chunk_seconds: float) -> float:
    """`chunk_seconds` is the time of all the job's chunks."""
    if job.stage in map(LEARNED_ROLES.get, job.inputs):
        return 0
    if job.stage == "align":
        # It learns from as many pairs as a chunk has. A single chunk is aligned in the same pass.
        chunk_count = _count_chunks(job)
        return (ALIGNER_LEARNING_FACTOR - (chunk_count == 1)) * chunk_seconds / chunk_count
    sample_fraction = min(1, get_workload(job).byte_count / LEARNING_SAMPLE_BYTES)
    return STAGE_COSTS[job.stage].learning_seconds * sample_fraction


def is_merging_shards(job: Job) -> bool:
    return job.stage in STAGE_FUNCTIONS and bool(job.shard_jobs) and not job.shard


def _estimate_training_seconds(job: Job, thread_count: int, gpu_count: int) -> float:
    """Early stopping can only shorten it."""
    workload, further = get_workload(job), job.settings.get("further", {})
    model = ModelConfig(**workload.model or {})
    epoch_tokens = workload.repeated_byte_count / BYTES_PER_TARGET_TOKEN
    batch_tokens: float = further.get("batch_size") or model.batch_size
    if model.batch_unit == "sentences":
        batch_tokens *= workload.byte_count / BYTES_PER_TARGET_TOKEN / (workload.pair_count or 1)
    if further:
        epoch_count = further["epochs"] / (1 - job.settings.get("generic", 0))
        batch_count = further.get("steps") or epoch_count * epoch_tokens / (batch_tokens or 1)
    else:
        batch_count = model.epochs / model.stages * epoch_tokens / (batch_tokens or 1)
        batch_count = min(batch_count, (model.max_steps or math.inf) * model.accumulate)
    batch_flops = 6 * count_parameters(workload) * batch_tokens * (2 if model.consistency else 1)
    if not gpu_count:
        slowdown = 1 if _has_cpu_flag("avx512_bf16") else SLOWDOWN_WITHOUT_BF16
        return float(5 + slowdown * batch_count * batch_flops / (CPU_CORE_FLOPS * thread_count))
    batch_seconds = GPU_STEP_SECONDS + batch_flops / (GPU_FLOPS[model.architecture] * gpu_count)
    return float(DEFAULT_SECONDS + batch_count * batch_seconds)


def _estimate_translation_seconds(job: Job, thread_count: int, gpu_count: int) -> float:
    workload, search = get_workload(job), job.settings["distill"]
    relative_size = count_parameters(workload) / BASE_PARAMETER_COUNT
    slowdown = 1 if _has_cpu_flag("_vnni") else SLOWDOWN_WITHOUT_VNNI
    seconds_per_gb = (
        GPU_TRANSLATION_SECONDS_PER_GB * max(0.7, relative_size)
        if gpu_count
        else slowdown * CORE_TRANSLATION_SECONDS_PER_GB * relative_size / thread_count
    )
    beam_factor = (3 + max(search["beam"], search["n_best"])) / 8
    shard_gb = workload.byte_count / 1e9 / job.labels["shard"][1]
    return float((DEFAULT_SECONDS if gpu_count else 3) + seconds_per_gb * beam_factor * shard_gb)


@cache
def _has_cpu_flag(name: str) -> bool:
    """Planning does not import torch or Numba, which would take seconds."""
    path = Path("/proc/cpuinfo")
    return path.exists() and name in path.read_text()

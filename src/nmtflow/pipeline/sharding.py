"""The jobs that compute the chunks of a large corpus before a stage's own job merges them."""

import math
from dataclasses import replace
from typing import cast

from nmtflow.config.data import DistillationConfig
from nmtflow.config.site import SiteConfig, StageName
from nmtflow.pipeline.job import Job
from nmtflow.pipeline.workload import get_workload
from nmtflow.stage_cache.digests import hash_json

SHARD_RULE = "shard"
SHARD_OUTPUT = "chunks"
"""Also the name of the input through which a rule receives its shards."""
PAIRS_PER_SHARD = 5_000_000
PAIRS_PER_SCORE_SHARD = 1_000_000
PAIRS_PER_TRANSLATION_SHARD = 10_000_000
STAGE_FUNCTIONS = {
    "clean": "nmtflow.pipeline.stages.clean:clean_pairs",
    "score": "nmtflow.pipeline.stages.command:score_pairs",
    "screen": "nmtflow.pipeline.stages.screen:filter_by_alignment_score",
    "tokenize": "nmtflow.pipeline.stages.tokenize:tokenize_pairs",
    "align": "nmtflow.pipeline.stages.align:align_corpus",
    "encode": "nmtflow.pipeline.stages.encode:encode_examples",
}


def create_shard_jobs(job: Job, site: SiteConfig) -> list[Job]:
    """Return the setup job `<job>.0-of-<n>` and the n shards, or no job if n is 1.

    The setup job verifies the inputs, and learns or splits what all the shards need.
    """
    configured_count = site.get_resources(cast(StageName, job.stage)).shards
    shard_size = PAIRS_PER_SCORE_SHARD if job.stage == "score" else PAIRS_PER_SHARD
    count = configured_count or math.ceil(get_workload(job).pair_count / shard_size)
    shard_jobs: list[Job] = []
    for number in range(count + 1) if count > 1 else ():
        suffix, subject_directory = f".{number}-of-{count}", job.directory.parent
        fingerprint = hash_json([job.directory.name, suffix])[:12]
        shard_jobs.append(
            replace(
                job,
                name=job.name + suffix,
                rule_name=SHARD_RULE,
                directory=subject_directory.with_name(subject_directory.name + suffix)
                / fingerprint,
                outputs={SHARD_OUTPUT: True},
                labels=job.labels | {"shard": (number - 1, count), "merge": job.name},
                shard_jobs=[setup_job.name for setup_job in shard_jobs[:1]],
            )
        )
    return shard_jobs


def count_translation_shards(settings: DistillationConfig, corpus_job: Job) -> int:
    """`corpus_job` writes the corpus that is translated."""
    if "shards" in settings.model_fields_set:
        return settings.shards
    pair_count = get_workload(corpus_job).pair_count
    return max(settings.shards, math.ceil(pair_count / PAIRS_PER_TRANSLATION_SHARD))

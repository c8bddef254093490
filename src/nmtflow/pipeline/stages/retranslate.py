"""Translate one shard's chunks into the checkpoint directory."""

import logging
import math
import time
from datetime import timedelta

from nmtflow.config.data import DistillationConfig
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.distillation.chunks import CHUNK_SIZE, iter_missing_chunks
from nmtflow.distillation.retranslation import (
    load_teacher,
    retranslate_chunks,
)
from nmtflow.pipeline.context import StageContext

logger = logging.getLogger(__name__)


def retranslate_shard(context: StageContext) -> None:
    shard_index, shard_count = context.labels["shard"]
    settings = DistillationConfig(**context.settings["distill"])
    corpus = StoredCorpus(context.inputs["corpus"])
    teacher = load_teacher(
        context.inputs["teacher"],
        context.settings.get("huggingface"),
        device=context.device,
        threads=context.threads,
        beam=settings.beam,
        length_penalty=settings.length_penalty,
    )
    shard_chunk_indices = range(shard_index, math.ceil(len(corpus) / CHUNK_SIZE), shard_count)
    shard_size = len(shard_chunk_indices)
    chunk_directory = context.checkpoint_directory
    missing_chunks = iter_missing_chunks(corpus, chunk_directory, shard_index, shard_count)
    start_time = time.monotonic()
    written_indices = retranslate_chunks(teacher, missing_chunks, settings.n_best, chunk_directory)
    for written_count, chunk_index in enumerate(written_indices, 1):
        context.record_progress()
        # Unlike written_count, this includes the chunks of earlier attempts.
        completed_count = shard_chunk_indices.index(chunk_index) + 1
        seconds_per_chunk = (time.monotonic() - start_time) / written_count
        remaining_seconds = round(seconds_per_chunk * (shard_size - completed_count))
        remaining_time = timedelta(seconds=remaining_seconds)
        logger.info(f"chunk {completed_count}/{shard_size}, {remaining_time} left")

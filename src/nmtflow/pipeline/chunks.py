"""Compute a stage in steps that are saved in its checkpoint directory.

A stage's shard jobs and its final job all call the same stage function. Each computes the steps
that are assigned to it and are still missing, so any of them resumes after a fault. Chunks depend
on the data alone, so the result does not depend on the shard count.
"""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TypeVar

from nmtflow.pipeline.context import StageContext
from nmtflow.stage_cache.locks import acquire_lock
from nmtflow.utils.files import fsync_path, read_json, write_json

logger = logging.getLogger(__name__)

T = TypeVar("T")


def compute_step(context: StageContext, name: str, write_files: Callable[[Path], object]) -> Path:
    """Return the directory of the step `name`. Unless it exists, fill it with `write_files`."""
    directory = context.checkpoint_directory / name
    staging_directory = directory.with_name(f"{directory.name}.partial")
    # The shards of an earlier run with another shard count may still be running.
    with acquire_lock(directory.with_name(f"{directory.name}.lock")):
        if not directory.exists():
            shutil.rmtree(staging_directory, ignore_errors=True)
            try:
                staging_directory.mkdir()
                write_files(staging_directory)
                context.check_user_files()
                for path in [*staging_directory.rglob("*"), staging_directory]:
                    fsync_path(path)
                staging_directory.rename(directory)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
            context.record_progress()
    return directory


def compute_chunks(
    context: StageContext, chunks: Iterable[T], write_chunk: Callable[[T, Path], object]
) -> list[Path]:
    """Call `write_chunk(chunk, directory)` for this job's missing chunks.

    Return every chunk's directory for merging, or no directory if this job is a shard.
    """
    shard_index, shard_count = context.labels.get("shard", (0, 1))
    directories = []
    for index, chunk in enumerate(chunks):
        if index % shard_count == shard_index:
            directories.append(compute_step(context, f"chunk-{index}", partial(write_chunk, chunk)))
            if "shard" in context.labels:
                logger.info(f"chunk {index + 1} is saved")
    return [] if "shard" in context.labels else directories


def join_chunk_files(directories: Sequence[Path], file_name: str, output_path: Path) -> None:
    """Concatenate `file_name` of each chunk into `output_path`, without a second copy on disk.

    Each file is appended to that of the first chunk, and then deleted. A failed call resumes.
    """
    joined_path, *paths = (directory / file_name for directory in directories)
    offsets_path = joined_path.with_name(f"{joined_path.name}.offsets")
    if not offsets_path.exists():
        sizes = (path.stat().st_size for path in [joined_path, *paths])
        write_json(offsets_path, list(accumulate(sizes)))
    for path, (start, end) in zip(paths, pairwise(read_json(offsets_path)), strict=True):
        if path.exists() or joined_path.stat().st_size < end:
            with path.open("rb") as file, joined_path.open("r+b") as joined_file:
                joined_file.seek(start)
                shutil.copyfileobj(file, joined_file, 1 << 20)
            fsync_path(joined_path)
            path.unlink()
    output_path.parent.mkdir(parents=True, exist_ok=True)
    # A rename would lose the chunks, because a resumed job empties its output directory.
    try:
        output_path.hardlink_to(joined_path)
    except OSError:  # BeeGFS and AFS have no hard links between directories.
        shutil.copyfile(joined_path, output_path)


def sum_counts(directories: Iterable[Path], file_name: str) -> Counter[str]:
    """Return the sum of the JSON counts `file_name` in each of `directories`."""
    counts: Counter[str] = Counter()
    for directory in directories:
        counts.update(read_json(directory / file_name))
    return counts

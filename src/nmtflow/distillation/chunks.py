"""The files of a re-translation: one for each chunk of a fixed number of pairs."""

import math
from collections.abc import Iterator
from pathlib import Path

from nmtflow.corpus.stored_corpus import SentencePair, StoredCorpus
from nmtflow.utils.files import read_lines
from nmtflow.utils.parallel import iter_chunks

CHUNK_SIZE = 2000
"""The number of sentence pairs per chunk."""


def get_chunk_path(chunk_directory: Path, chunk_index: int) -> Path:
    return chunk_directory / f"{chunk_index}.txt.zst"


def iter_missing_chunks(
    corpus: StoredCorpus, chunk_directory: Path, shard_index: int, shard_count: int
) -> Iterator[tuple[int, list[SentencePair]]]:
    """Yield the index and the pairs of each chunk of a shard that has no output file yet.

    Chunks are assigned to shards round-robin, so their contents do not depend on `shard_count`.
    """
    for chunk_index, pairs in enumerate(iter_chunks(corpus.iter_pairs(), CHUNK_SIZE)):
        if (
            chunk_index % shard_count == shard_index
            and not get_chunk_path(chunk_directory, chunk_index).exists()
        ):
            yield chunk_index, pairs


def iter_automatic_pairs(corpus: StoredCorpus, chunk_directory: Path) -> Iterator[SentencePair]:
    """Pair each source of `corpus` with its translation from `chunk_directory`."""
    chunk_indices = range(math.ceil(len(corpus) / CHUNK_SIZE))
    targets = (
        line
        for chunk_index in chunk_indices
        for line in read_lines(get_chunk_path(chunk_directory, chunk_index))
    )
    return zip((source for source, _ in corpus.iter_pairs()), targets, strict=True)

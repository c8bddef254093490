"""Align the words of a tokenized corpus."""

import shutil
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from nmtflow.alignment.aligner import Aligner, TokenPair
from nmtflow.alignment.links import format_links
from nmtflow.corpus.line_file import concatenate_chunks, count_lines, list_chunks
from nmtflow.data.tokenize import read_token_pairs
from nmtflow.pipeline.chunks import compute_chunks, compute_step
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.files import write_lines

LINKS_FILE_NAME = "links.txt.zst"


def align_corpus(context: StageContext, extra_pairs: Sequence[TokenPair] = ()) -> None:
    """Without the input `aligner`, learn one from the corpus and `extra_pairs`.

    A corpus of one chunk is aligned while the aligner learns from all of it. For a larger one, the
    aligner first learns from as many evenly spaced pairs as a chunk has.
    """
    tokens_path, aligner_directory = context.inputs["tokens"], context.inputs.get("aligner")
    chunks = list_chunks(count_lines(tokens_path))

    def create_aligner() -> Aligner:
        return Aligner(context.settings["align"]["aligner"], context.threads)

    def write_aligner(directory: Path) -> None:
        sample = read_token_pairs(tokens_path, range(0, chunks[-1].stop, len(chunks)))
        aligner = create_aligner()
        aligner.fit_pairs(chain(extra_pairs, sample))
        aligner.save_to_directory(directory)

    if not aligner_directory and len(chunks) > 1:
        aligner_directory = compute_step(context, "learned-aligner", write_aligner)

    def write_chunk(rows: range, directory: Path) -> None:
        pairs = read_token_pairs(tokens_path, rows)
        if aligner_directory:
            # New words change an aligner's smoothing, so each chunk starts from the saved one.
            aligner = Aligner.load_from_directory(aligner_directory, context.threads)
            links = aligner.align_pairs(pairs, learn=False)
        else:
            aligner = create_aligner()
            links = islice(aligner.align_pairs(chain(extra_pairs, pairs)), len(extra_pairs), None)
        write_lines(directory / LINKS_FILE_NAME, map(format_links, links))
        if not aligner_directory:
            aligner.save_to_directory(directory / "aligner")

    if not (directories := compute_chunks(context, chunks, write_chunk)):
        return
    link_paths = (directory / LINKS_FILE_NAME for directory in directories)
    concatenate_chunks(link_paths, context.output_directory / LINKS_FILE_NAME)
    if "aligner" not in context.inputs:
        learned_directory = aligner_directory or directories[0] / "aligner"
        shutil.copytree(learned_directory, context.output_directory / "aligner")

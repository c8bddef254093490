"""Align the words of a tokenized corpus with the fast_align program."""

from nmtflow.alignment.fast_align import run_fast_align
from nmtflow.alignment.links import format_links
from nmtflow.data.tokenize import read_token_pairs
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.files import write_lines


def align_with_fast_align(context: StageContext) -> None:
    aligner_directory = context.inputs.get("aligner")
    pairs = read_token_pairs(context.inputs["tokens"])
    links = run_fast_align(
        pairs,
        aligner_directory or context.output_directory / "aligner",
        context.checkpoint_directory,
        learn=not aligner_directory,
    )
    write_lines(context.output_directory / "links.txt.zst", map(format_links, links))

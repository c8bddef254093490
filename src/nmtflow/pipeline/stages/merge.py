"""Join the translated chunks in the checkpoint directory into a corpus."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.distillation.chunks import iter_automatic_pairs
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.files import open_for_writing
from nmtflow.utils.parallel import iter_chunks

BLOCK_SIZE = 2000


def merge_chunks(context: StageContext) -> None:
    """Write the corpus A (distilled), F (forward-translated) or B (back-translated)."""
    corpus_name = context.settings.get("corpus", "A")
    input_corpus = StoredCorpus(context.inputs["corpus"])
    repeats = input_corpus.load_repeats()
    pairs = iter_automatic_pairs(input_corpus, context.checkpoint_directory)
    if corpus_name == "B":
        pairs = ((translation, original) for original, translation in pairs)

    def iter_line_blocks() -> Iterator[list[bytes]]:
        """Also write each block to the plain text files, so that the corpus is read once."""
        start = 0
        for block in iter_chunks(pairs, BLOCK_SIZE):
            block_repeats = map(str, repeats[start : (start := start + len(block))].tolist())
            for file, lines in zip(files, [*zip(*block, strict=True), block_repeats], strict=True):
                file.write("\n".join(lines) + "\n")
            yield [f"{source}\t{target}\n".encode() for source, target in block]

    text_directory = context.output_directory / "text"
    with ExitStack() as stack:
        files = [
            stack.enter_context(open_for_writing(text_directory / f"{corpus_name}.{suffix}"))
            for suffix in (*context.languages, "repeats")
        ]
        output_corpus = StoredCorpus(context.output_directory / "corpus")
        output_corpus.save_lines(chain.from_iterable(iter_line_blocks()), repeats)

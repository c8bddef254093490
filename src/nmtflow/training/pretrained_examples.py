"""Encode sentence pairs into training arrays with the tokenizer of a Hugging Face model."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from nmtflow.corpus.dedup import compute_held_out_keys
from nmtflow.corpus.filtered_corpus import KEYS_FILE_NAME
from nmtflow.corpus.stored_corpus import SentencePair, StoredCorpus
from nmtflow.data.dataset import (
    ExampleArrays,
    TrainingExample,
    build_example_arrays,
    write_examples,
)
from nmtflow.models.huggingface import PretrainedTokenizer
from nmtflow.text.processor import EncodedSentence
from nmtflow.utils.parallel import iter_chunks

CHUNK_SIZE = 2000
ID_OFFSET = 1
"""Added to the model's ids, because 0 is padding in a batch but EOS in OPUS-MT."""


def encode_pretrained_pairs(
    tokenizer: PretrainedTokenizer, rows: Iterable[tuple[SentencePair, int]]
) -> ExampleArrays:
    """Return one example for each of `rows`, which are pairs with their repeat counts."""

    def iter_examples() -> Iterator[TrainingExample]:
        for (source_line, target_line), repeats in rows:
            source, target = (
                EncodedSentence([token_id + ID_OFFSET for token_id in ids], [], [])
                for ids in (
                    tokenizer.encode_source(source_line),
                    tokenizer.encode_target(target_line),
                )
            )
            empty_spans = [0] * len(target.ids)
            yield TrainingExample(source, target, (empty_spans, empty_spans), repeats)

    return build_example_arrays(list(iter_examples()))


def write_pretrained_examples(
    tokenizer: PretrainedTokenizer, corpus: StoredCorpus, output_directory: Path
) -> None:
    """Write one example for each pair, and the pairs' keys as KEYS_FILE_NAME."""
    rows = zip(corpus.iter_pairs(), map(int, corpus.load_repeats()), strict=True)
    chunks = (encode_pretrained_pairs(tokenizer, chunk) for chunk in iter_chunks(rows, CHUNK_SIZE))
    write_examples(output_directory, chunks)
    with (output_directory / KEYS_FILE_NAME).open("wb") as keys_file:
        for pairs in iter_chunks(corpus.iter_pairs(), CHUNK_SIZE):
            keys_file.write(compute_held_out_keys(pairs).tobytes())

"""The first step: learn the tokenizers from a corpus, and tokenize it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from nmtflow.config.text import LanguageConfig
from nmtflow.corpus.line_file import ALL_ROWS
from nmtflow.corpus.stored_corpus import StoredCorpus, read_pairs
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.special_tokens import JOINER
from nmtflow.utils.files import read_json, write_json, write_lines
from nmtflow.utils.parallel import iter_chunks, map_in_parallel

LanguageProcessorPair = tuple[LanguageProcessor, LanguageProcessor]

SIDES = ("source", "target")
LEARNING_SAMPLE_SIZE = 500_000
"""Number of evenly spaced pairs from which the text processor is learned."""


def learn_languages(
    corpus: StoredCorpus,
    language_codes: tuple[str, str],
    side_configs: tuple[LanguageConfig, LanguageConfig],
) -> LanguageProcessorPair:
    source, target = (
        LanguageProcessor.from_corpus(
            language_codes[side],
            side_configs[side],
            (pair[side] for pair in corpus.sample_pairs(LEARNING_SAMPLE_SIZE)),
        )
        for side in (0, 1)
    )
    return source, target


def save_languages(languages: LanguageProcessorPair, path: Path) -> None:
    write_json(path, [language.to_json() for language in languages])


def load_languages(path: Path) -> LanguageProcessorPair:
    source, target = map(LanguageProcessor.from_json, read_json(path))
    return source, target


def tokenize_corpus(
    corpus: StoredCorpus, languages: LanguageProcessorPair, output_path: Path, worker_count: int
) -> tuple[Counter[str], dict[str, NDArray[np.uint64]]]:
    """Write the tokens as two columns. Return the counts, and each side's distinct word hashes."""

    def tokenize_block(block: list[tuple[str, str]]) -> tuple[str, list[tuple[int, set[str]]]]:
        sides = [
            [language.tokenize_to_string(pair[side]) for pair in block]
            for side, language in enumerate(languages)
        ]
        words = list(map(extract_lowercase_words, sides))
        text = "\n".join(map("\t".join, zip(*sides, strict=True)))
        return text, [(len(side_words), set(side_words)) for side_words in words]

    statistics: Counter[str] = Counter(pairs=len(corpus))
    vocabularies: dict[str, set[str]] = {side: set() for side in SIDES}

    def iter_rows() -> Iterator[str]:
        for text, sides in map_in_parallel(
            tokenize_block, iter_chunks(corpus.iter_pairs(), 5000), worker_count
        ):
            for name, (word_count, words) in zip(vocabularies, sides, strict=True):
                statistics[f"{name}_words"] += word_count
                vocabularies[name] |= words
            yield text

    write_lines(output_path, iter_rows())
    return statistics, {
        side: np.array([xxh3_64_intdigest(word.encode()) for word in words], np.uint64)
        for side, words in vocabularies.items()
    }


def extract_lowercase_words(tokenized_lines: list[str]) -> list[str]:
    """Return the words of `tokenized_lines` as corpus statistics count them."""
    return " ".join(tokenized_lines).replace(JOINER, "").lower().split()


def read_token_pairs(path: Path, rows: range = ALL_ROWS) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each pair's tokens without joiners, for the aligner. Token indices are unchanged."""
    for source, target in read_pairs(path, rows):
        yield source.replace(JOINER, "").split(), target.replace(JOINER, "").split()

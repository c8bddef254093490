"""Word vectors in the text format of word2vec, fastText and GloVe."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtflow.corpus.text_file import TextFile
from nmtflow.utils.errors import UserError

FORMAT_HINT = "Each line must be a word and its values, as in a .vec file; .bin is unsupported."


class WordVector(NamedTuple):
    rank: int
    """1-based position in the file, which lists words by descending frequency."""
    values: NDArray[np.float32]
    """L2-normalized."""


def read_vectors(
    path: Path,
    language: str,
    vocabulary: Container[str],
    normalize_word: Callable[[str], str] = str,
) -> dict[str, WordVector]:
    """Return the first vector of each word whose `normalize_word` form is in `vocabulary`.

    Only those lines are parsed, so a file of any size can be streamed.
    """
    vectors: dict[str, WordVector] = {}
    declared_count = dimension = rank = 0
    for line_number, line in enumerate(TextFile(path, [language]).iter_lines(), 1):
        word, _, values_text = line.replace("\t", " ").strip(" ").partition(" ")
        if not rank and not declared_count and word.isdecimal() and values_text.strip().isdecimal():
            declared_count, dimension = int(word), int(values_text)
        elif word:
            rank += 1
            if rank == 1 or ((word := normalize_word(word)) in vocabulary and word not in vectors):
                values = _parse_vector(values_text, dimension, f"{path}, line {line_number}")
                dimension, norm = len(values), np.linalg.norm(values)
                if norm and normalize_word(word) in vocabulary:
                    vectors[normalize_word(word)] = WordVector(rank, values / norm)
    if rank < declared_count:
        raise UserError(
            f"{path} announces {declared_count:,} words and has {rank:,}. Download it again."
        )
    if not vectors:
        raise UserError(
            f"{path} has none of the model's words. Check that its language is {language}. "
            f"{FORMAT_HINT}"
        )
    return vectors


def _parse_vector(text: str, dimension: int, location: str) -> NDArray[np.float32]:
    try:
        values = np.array(text.split(), np.float32)
    except ValueError:
        values = np.empty(0, np.float32)
    if not len(values) or not np.isfinite(values).all():
        raise UserError(f"{location} is not a word vector. {FORMAT_HINT}")
    if dimension and len(values) != dimension:
        raise UserError(f"{location} has {len(values)} numbers, where {dimension} are expected.")
    return values

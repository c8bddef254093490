"""A backoff n-gram model, stored as memory-mapped sorted tables of 64-bit hashes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nmtflow.text.special_tokens import get_surface_form
from nmtflow.text.word_cache import WordCache
from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.files import read_json, write_json
from nmtflow.utils.jit import compile_inline, compile_kernel

HashArray = NDArray[np.uint64]

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
MAX_ORDER = 8
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""The base of the polynomial hashes of words and n-grams, which can be computed incrementally."""


def hash_bytes(data: bytes) -> int:
    """Return the polynomial hash of `data`, modulo 2**64."""
    value = 0
    for byte in data:
        value = (value * int(HASH_MULTIPLIER) + byte + 1) % (1 << 64)
    return value


@compile_inline
def finalize_hash(polynomial_hash: np.uint64) -> np.uint64:
    """Return the hash of a word, by mixing the bits of its `polynomial_hash`.

    Without this nonlinear step, n-grams could collide when letters move between adjacent words.
    """
    mixed = (polynomial_hash ^ polynomial_hash >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ mixed >> np.uint64(29)


@compile_kernel
def _finalize_hashes(polynomial_hashes: HashArray) -> HashArray:
    return np.array([finalize_hash(polynomial_hash) for polynomial_hash in polynomial_hashes])


_get_polynomial_hash = WordCache[str, int](
    lambda word: hash_bytes(get_surface_form(word).lower().encode())
).__getitem__


def hash_words(words: Iterable[str]) -> HashArray:
    """Return the finalized hash of each word's lowercased surface form."""
    return _finalize_hashes(np.fromiter(map(_get_polynomial_hash, words), np.uint64))


def hash_ngrams(ngrams: HashArray) -> HashArray:
    """Return the table keys [ngram_count] for the word hashes `ngrams` [ngram_count, n]."""
    keys = np.zeros(len(ngrams), np.uint64)
    for column in ngrams.T[::-1]:
        keys = keys * HASH_MULTIPLIER + column
    return keys


class NgramTable(NamedTuple):
    """A map from n-gram keys to values. The field names are part of the stored file names."""

    keys: HashArray
    """Sorted. An n-gram's key is key(words[1:]) * HASH_MULTIPLIER + hash(words[0])."""
    values: FloatArray
    """Natural logarithms of probabilities or of backoff weights."""

    @classmethod
    def from_chunks(cls, chunks: Sequence[tuple[HashArray, NDArray[np.floating]]]) -> Self:
        """Build a table from (keys, values) chunks.

        N-grams that differ only in case have the same key; the highest of their values is used.
        """
        keys = np.concatenate([np.zeros(0, np.uint64), *(keys for keys, _ in chunks)])
        values = np.concatenate([[], *(values for _, values in chunks)], dtype=np.float32)
        sort_indices = np.lexsort((-values, keys))
        unique_keys, first_indices = np.unique(keys[sort_indices], return_index=True)
        return cls(unique_keys, values[sort_indices[first_indices]])


class NgramModel(NamedTuple):
    """A backoff language model. The names of the two tables are part of the stored file names."""

    order: int
    unknown_log_prob: float
    """The log-probability of an out-of-vocabulary word."""
    probabilities: NgramTable
    backoffs: NgramTable

    def score_sentence(self, words: Sequence[str]) -> FloatArray:
        """Return the log-probability of each word and of the sentence end [len(words) + 1]."""
        return _score_words(self, hash_words([START] * (self.order - 1) + [*words, END]))

    def save(self, directory: Path) -> None:
        write_json(directory / "lm.json", {"order": self.order, "unknown": self.unknown_log_prob})
        for name, table in zip(self._fields[2:], self[2:], strict=True):
            for field_name, array in table._asdict().items():
                np.save(directory / f"lm.{name}.{field_name}.npy", array)

    @classmethod
    def load(cls, directory: Path) -> Self:
        def load_table(name: str) -> NgramTable:
            paths = (directory / f"lm.{name}.{field_name}.npy" for field_name in NgramTable._fields)
            keys, values = (np.asarray(np.load(path, mmap_mode="r")) for path in paths)
            if keys.shape != values.shape:
                raise ValueError(f"the language model's {name} keys and values differ in shape")
            return NgramTable(keys, values)

        metadata = read_json(directory / "lm.json")
        order = min(max(int(metadata["order"]), 2), MAX_ORDER)
        return cls(
            order, float(metadata["unknown"]), load_table("probabilities"), load_table("backoffs")
        )


@compile_inline
def _get_table_value(table: NgramTable, key: np.uint64, default: float) -> float:
    index = np.searchsorted(table.keys, key)
    return table.values[index] if index < len(table.keys) and table.keys[index] == key else default


@compile_inline
def score_word(model: NgramModel, history: HashArray, word_hash: np.uint64) -> float:
    """Return the log-probability of `word_hash` after `history` [order - 1], oldest word first.

    It is the log-probability of the longest n-gram in the model, plus the backoff weights of all
    longer contexts.
    """
    score = _get_table_value(model.probabilities, word_hash, model.unknown_log_prob)
    ngram_key = word_hash
    context_key = np.uint64(0)
    for previous_hash in history[::-1]:
        ngram_key = ngram_key * HASH_MULTIPLIER + previous_hash
        context_key = context_key * HASH_MULTIPLIER + previous_hash
        score += _get_table_value(model.backoffs, context_key, 0.0)
        score = _get_table_value(model.probabilities, ngram_key, score)
    return score


@compile_kernel
def _score_words(model: NgramModel, word_hashes: HashArray) -> FloatArray:
    scores = np.empty(len(word_hashes) - model.order + 1, np.float32)
    for index in range(len(scores)):
        word_index = index + model.order - 1
        scores[index] = score_word(model, word_hashes[index:word_index], word_hashes[word_index])
    return scores

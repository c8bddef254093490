"""Interpolated Kneser-Ney estimation, with a discount for each order (Chen and Goodman, 1998)."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.lm.ngrams import (
    END,
    MAX_ORDER,
    START,
    HashArray,
    NgramModel,
    NgramTable,
    hash_ngrams,
    hash_words,
)
from nmtflow.text.processor import TARGET, TextProcessor
from nmtflow.text.tokenizer import Tokenizer
from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import iter_chunks

CountArray = NDArray[np.int64]

SENTENCES_PER_CHUNK = 50_000


def make_lm_tokenizer(text_processor: TextProcessor) -> Callable[[str], list[str]]:
    """Return a function that splits a target line into words, without compound splitting."""
    language = text_processor.languages[TARGET]
    tokenizer = Tokenizer(
        language.code, language.tokenizer.scheme, base_language=language.tokenizer.base_language
    )
    return lambda line: tokenizer(language.strip_annotations(line)[0])


def estimate_language_model(
    lines: Iterable[str], text_processor: TextProcessor, order: int, output_directory: Path
) -> None:
    """Estimate a language model from target-language `lines`, and save it in `output_directory`."""
    estimate_from_words(filter(None, map(make_lm_tokenizer(text_processor), lines)), order).save(
        output_directory
    )


def estimate_from_words(sentences: Iterable[list[str]], order: int) -> NgramModel:
    """Return the interpolated Kneser-Ney model of `sentences`, in backoff form."""
    if not 2 <= order <= MAX_ORDER:
        raise UserError(f"The language model order must be 2 to {MAX_ORDER}, not {order}.")
    ngrams, counts = _count_ngrams(sentences, order)
    # Lower orders use continuation counts: the number of distinct words that precede an n-gram.
    levels = []
    for _ in range(order):
        _, first_indices, suffix_indices = np.unique(
            hash_ngrams(ngrams[:, 1:]), return_index=True, return_inverse=True
        )
        levels.append((hash_ngrams(ngrams), hash_ngrams(ngrams[:, :-1]), counts, suffix_indices))
        ngrams, counts = ngrams[first_indices, 1:], np.bincount(suffix_indices)
    uniform_probability = 1 / (len(levels[-1][0]) + 1)
    interpolated, probabilities, backoffs = np.array([uniform_probability]), [], []
    # From unigrams upwards, interpolate each order with the probabilities of the order below.
    for keys, context_keys, counts, suffix_indices in reversed(levels):
        singleton_count, doubleton_count = int((counts == 1).sum()), int((counts == 2).sum())
        discount = min(
            0.95, max(0.1, singleton_count / max(1, singleton_count + 2 * doubleton_count))
        )
        unique_contexts, context_indices = np.unique_inverse(context_keys)
        context_totals = np.bincount(context_indices, counts)
        backoff_weights = discount * np.bincount(context_indices) / context_totals
        discounted = (counts - discount) / context_totals[context_indices]
        interpolated = discounted + backoff_weights[context_indices] * interpolated[suffix_indices]
        probabilities.append((keys, np.log(interpolated)))
        backoffs.append((unique_contexts, np.log(backoff_weights)))
    unknown_log_prob = float(backoffs[0][1][0] + np.log(uniform_probability))
    return NgramModel(
        order,
        unknown_log_prob,
        NgramTable.from_chunks(probabilities),
        NgramTable.from_chunks(backoffs[1:]),
    )


def _count_ngrams(sentences: Iterable[list[str]], order: int) -> tuple[HashArray, CountArray]:
    """Return the distinct n-grams as word hashes [ngram_count, order], and their counts."""
    chunks: list[tuple[HashArray, CountArray]] = []
    start_hash = hash_words([START])[0]
    for sentence_chunk in iter_chunks(sentences, SENTENCES_PER_CHUNK):
        word_hashes = hash_words(
            word for sentence in sentence_chunk for word in (*[START] * (order - 1), *sentence, END)
        )
        windows = np.lib.stride_tricks.sliding_window_view(word_hashes, order)
        windows = windows[windows[:, -1] != start_hash]
        chunks.append(_merge_counts([(windows, np.ones(len(windows), np.int64))]))
        # Merge only when the new chunks outgrow the merged one, for near-linear total time.
        if sum(len(counts) for _, counts in chunks[1:]) > len(chunks[0][1]):
            chunks = [_merge_counts(chunks)]
    if not chunks:
        raise UserError("The text for the language model is empty.")
    return _merge_counts(chunks)


def _merge_counts(chunks: list[tuple[HashArray, CountArray]]) -> tuple[HashArray, CountArray]:
    """Concatenate `chunks` of (n-grams, counts), and sum the counts of equal n-grams."""
    ngrams, counts = map(np.concatenate, zip(*chunks, strict=True))
    _, first_indices, inverse_indices = np.unique(
        hash_ngrams(ngrams), return_index=True, return_inverse=True
    )
    return ngrams[first_indices], np.bincount(inverse_indices, counts).astype(np.int64)

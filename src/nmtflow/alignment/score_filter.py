"""Score how likely the two sides of a pair are to be translations of each other.

Each word contributes evidence according to whether one of its known translations occurs on the
other side. The weight depends on how often that happens in the other pairs, and how often by
chance. Rare words have a low weight, so that a small corpus is not over-filtered.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from nmtflow.alignment.aligner import Aligner
from nmtflow.alignment.block import PackedSentences, build_block_index
from nmtflow.alignment.lexicon import accumulate_word_totals
from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.filtered_corpus import FilteredCorpus, drop_pairs
from nmtflow.utils.arrays import FloatArray, Int32Array, IntArray
from nmtflow.utils.jit import compile_kernel

split_words = regex.compile(r"(?V1)[\p{Han}\p{Hangul}]|[\w--[\p{Han}\p{Hangul}]]+").findall
MIN_TRANSLATION_COUNT = 1.2
"""Expected count from which a translation is known. A single sentence pair cannot reach it."""
MIN_TRANSLATION_FRACTION = 0.005
RELIABILITY_SMOOTHING = 2.0
"""Pseudo-count of occurrences without evidence, added for each word."""
MAX_RELIABILITY = 0.9


def score_corpora(corpora: Iterable[FilteredCorpus], rows: range, thread_count: int) -> FloatArray:
    """Return the scores of `rows` of the concatenated corpora, by a lexicon learned from them."""

    def iter_pairs() -> Iterator[tuple[str, str]]:
        offset = 0
        for corpus in corpora:
            corpus_rows = range(max(0, rows.start - offset), min(len(corpus), rows.stop - offset))
            for source, target in corpus.iter_pairs(corpus_rows):
                yield strip_annotations(source), strip_annotations(target)
            offset += len(corpus)

    return np.fromiter(compute_alignment_scores(iter_pairs(), thread_count), np.float32, len(rows))


def drop_misaligned_pairs(
    corpus: FilteredCorpus, scores: FloatArray, min_score: float | None, output_directory: Path
) -> Counter[str]:
    """Write `corpus` without the pairs that score below `min_score`, and return the counts."""
    drop_masks = {} if min_score is None else {"misaligned": scores < min_score}
    return drop_pairs(corpus, drop_masks, output_directory)


def compute_alignment_scores(
    pairs: Iterable[tuple[str, str]], thread_count: int
) -> Iterator[float]:
    """Yield each pair's log-odds of being a translation rather than an adjacent sentence."""
    aligner = Aligner("hmm", thread_count)
    token_pairs = ((split_words(source), split_words(target)) for source, target in pairs)
    for source, target in aligner.iter_sentence_blocks(token_pairs):
        iteration_count = 2 if len(aligner.lexicon.keys) else 4
        aligner.fit_block(
            build_block_index(source, target, aligner.vocabulary_size), [False] * iteration_count
        )
        forward = _compute_evidence(source, target, *_build_translation_table(aligner, 0))
        reverse = _compute_evidence(target, source, *_build_translation_table(aligner, 1))
        yield from ((forward + reverse) / 2).tolist()


def _build_translation_table(aligner: Aligner, side: int) -> tuple[IntArray, Int32Array]:
    """Return each word's known translations, itself included, as CSR row offsets and word ids."""
    word_pairs, counts = aligner.lexicon.get_word_pairs(), aligner.lexicon.counts
    totals = np.zeros((aligner.vocabulary_size, 2), np.float32)
    accumulate_word_totals(word_pairs, counts, totals)
    min_counts = np.maximum(
        MIN_TRANSLATION_COUNT, MIN_TRANSLATION_FRACTION * totals[word_pairs[:, side], side]
    )
    identity_pairs = np.arange(aligner.vocabulary_size, dtype=np.int32).repeat(2).reshape(-1, 2)
    word_pairs = np.concatenate([word_pairs[counts[:, side] >= min_counts], identity_pairs])
    word_pairs = word_pairs[np.argsort(word_pairs[:, side], kind="stable")]
    starts = np.searchsorted(word_pairs[:, side], np.arange(aligner.vocabulary_size + 1))
    return starts, np.ascontiguousarray(word_pairs[:, 1 - side])


def _compute_evidence(
    sentences: PackedSentences,
    other_sentences: PackedSentences,
    starts: IntArray,
    translations: Int32Array,
) -> FloatArray:
    """Return each pair's log-likelihood ratio, summed over the words of `sentences`."""
    pair_count, vocabulary_size = len(sentences.starts) - 1, len(starts) - 1
    sentence_indices = np.repeat(np.arange(pair_count), np.diff(sentences.starts))
    lengths = np.diff(other_sentences.starts)
    is_hit, is_chance_hit = (
        _find_translated_words(sentences, other_sentences, starts, translations, shift)
        for shift in (0, 1)
    )

    def sum_by_word(values: NDArray[np.generic]) -> NDArray[Any]:
        return np.bincount(sentences.word_ids, values.astype(np.float64), vocabulary_size)[
            sentences.word_ids
        ]

    chance_rate = (sum_by_word(is_chance_hit) + 0.05) / (
        sum_by_word(np.roll(lengths, -1)[sentence_indices]) + 50
    )
    chance_prob = -np.expm1(-chance_rate * np.maximum(lengths[sentence_indices], 1))
    # Leave-one-out estimate: otherwise a misaligned pair would support its own score.
    excess_hits = sum_by_word(is_hit - chance_prob) - (is_hit - chance_prob)
    max_excess_hits = sum_by_word(1 - chance_prob) - (1 - chance_prob) + RELIABILITY_SMOOTHING
    reliability = np.clip(excess_hits / max_excess_hits, 0, MAX_RELIABILITY)
    evidence = np.where(
        is_hit, np.log1p(reliability * (1 - chance_prob) / chance_prob), np.log1p(-reliability)
    )
    return np.bincount(sentence_indices, evidence, pair_count).astype(np.float32)


@compile_kernel
def _find_translated_words(
    sentences: PackedSentences,
    other_sentences: PackedSentences,
    starts: IntArray,
    translations: Int32Array,
    shift: int,
) -> NDArray[np.bool_]:
    """Return whether each token of pair n has a translation in `other_sentences[n + shift]`."""
    pair_count = len(sentences.starts) - 1
    hits = np.zeros(len(sentences.word_ids), np.bool_)
    last_pair_by_word = np.full(len(starts), -1, np.int32)
    for pair_index in range(pair_count):
        other_index = (pair_index + shift) % pair_count
        for position in range(
            other_sentences.starts[other_index], other_sentences.starts[other_index + 1]
        ):
            last_pair_by_word[other_sentences.word_ids[position]] = pair_index
        for position in range(sentences.starts[pair_index], sentences.starts[pair_index + 1]):
            word_id = sentences.word_ids[position]
            for row in range(starts[word_id], starts[word_id + 1]):
                hits[position] |= last_pair_by_word[translations[row]] == pair_index
    return hits

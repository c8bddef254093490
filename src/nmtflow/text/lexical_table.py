"""A lexical translation table that disambiguates alignments derived from attention.

Attention is computed before the step's word is chosen, so it is spread over the source words of all
possible next words.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from nmtflow.alignment.links import Links
from nmtflow.text.special_tokens import JOINER
from nmtflow.text.word_cache import WordCache

LexicalTable = dict[str, dict[str, float]]
"""p(target stem | source stem), indexed [source stem][target stem]."""

STEM_LENGTH = 6
MAX_SOURCE_STEMS = 40_000
MIN_PROBABILITY = 0.02
ATTENTION_FLOOR = 0.02
COPY_PROBABILITY = 0.5


def learn_lexical_table(
    pairs: Iterable[tuple[Sequence[str], Sequence[str], Links]],
) -> LexicalTable:
    word_counts: Counter[str] = Counter()
    link_counts: Counter[tuple[str, str]] = Counter()
    for source, target, links in pairs:
        word_counts.update(source)
        link_counts.update([(source[i], target[j]) for i, j in links])
    stem_counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        stem_counts[_get_stem(word)] += count
    stem_link_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (word, target_word), count in link_counts.items():
        stem_link_counts[_get_stem(word)][_get_stem(target_word)] += count
    return {
        stem: {
            target_stem: round(link_count / (total + 1), 2)
            for target_stem, link_count in stem_link_counts[stem].items()
            if link_count >= MIN_PROBABILITY * total
        }
        for stem, total in stem_counts.most_common(MAX_SOURCE_STEMS)
    }


def compute_link_probabilities(
    attention: NDArray[np.float32],
    source_words: Sequence[str],
    target_words: Sequence[str],
    lexical_table: LexicalTable,
) -> NDArray[np.float32]:
    """Return link probabilities from `attention` and `lexical_table`.

    Both `attention` and the result are [target words, source words]. Each result row sums to 1.
    """
    rows_by_stem: dict[str, list[int]] = defaultdict(list)
    for row, stem in enumerate(map(_get_stem, target_words)):
        rows_by_stem[stem].append(row)
    lexical_scores = np.full(attention.shape, MIN_PROBABILITY, np.float32)
    for column, stem in enumerate(map(_get_stem, source_words)):
        probabilities = lexical_table.get(stem, {})
        for target_stem in rows_by_stem.keys() & (stem, *probabilities):
            probability = COPY_PROBABILITY if target_stem == stem else probabilities[target_stem]
            for row in rows_by_stem[target_stem]:
                lexical_scores[row, column] = MIN_PROBABILITY + probability
    scores = (attention + ATTENTION_FLOOR) * lexical_scores
    return np.asarray(scores / scores.sum(1, keepdims=True), np.float32)


_get_stem = WordCache[str, str](lambda token: token.strip(JOINER).lower()[:STEM_LENGTH]).__getitem__

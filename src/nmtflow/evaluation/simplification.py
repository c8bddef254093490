"""Compare references and re-translations by their similarity to the source in length and order.

Implements Crego and Senellart (2016), Section 4.1.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from nmtflow.alignment.links import Links, parse_links
from nmtflow.data.encode import AlignedCorpus, AlignedRow

MAX_SAMPLE_SIZE = 20_000
EXAMPLE_COUNT = 5


class SentenceStatistics(NamedTuple):
    source: str
    target: str
    length_difference: int
    """Target token count minus source token count."""
    crossings: list[int]
    """The number of alignment crossings of each source token."""


@dataclass
class SimilarityHistograms:
    """Histograms of sentences by length difference and of source tokens by crossing count."""

    length_differences: Counter[int] = field(default_factory=Counter)
    crossings: Counter[int] = field(default_factory=Counter)

    def add_sentence(self, sentence: SentenceStatistics) -> None:
        self.length_differences[sentence.length_difference] += 1
        self.crossings.update(sentence.crossings)

    def compute_statistics(self) -> dict[str, float]:
        lengths, crossings = self.length_differences, self.crossings
        similar_count = sum(lengths[difference] for difference in (-1, 0, 1))
        return {
            "Sentences within one token of the source's length, %": 100
            * similar_count
            / lengths.total(),
            "Mean length difference, in tokens": _compute_mean_magnitude(lengths),
            "Source tokens with no crossed link, %": 100 * crossings[0] / crossings.total(),
            "Crossings per source token": _compute_mean_magnitude(crossings),
        }


class SimplificationAnalysis(NamedTuple):
    reference: SimilarityHistograms
    automatic: SimilarityHistograms
    examples: list[tuple[SentenceStatistics, SentenceStatistics]]
    """The (reference, re-translation) pairs with the largest reduction in crossings per token."""


def count_crossings(links: Links, source_length: int) -> list[int]:
    """Return, for each source token, the number of alignment links that cross its links.

    Links (i, j) and (i', j') cross if (i - i') * (j - j') < 0.
    """
    i, j = np.array(links, np.int64).reshape(-1, 2).T
    crossings_per_link = ((i[:, None] - i) * (j[:, None] - j) < 0).sum(axis=1)
    return list(map(int, np.bincount(i, crossings_per_link, source_length)))


def iter_sentence_pairs(
    reference: AlignedCorpus, automatic: AlignedCorpus
) -> Iterator[tuple[SentenceStatistics, SentenceStatistics]]:
    """Yield (reference, re-translation) for an evenly spaced sample of `automatic`.

    `automatic` (A) has the order of `reference` (R), but may lack some of its pairs. Rows are
    matched by source text.
    """
    reference_rows = reference.iter_rows()
    for row in islice(
        automatic.iter_rows(), 0, None, math.ceil(len(automatic.corpus) / MAX_SAMPLE_SIZE)
    ):
        if reference_row := next(
            (candidate for candidate in reference_rows if candidate[0][0] == row[0][0]), None
        ):
            yield _measure_sentence(reference_row), _measure_sentence(row)


def analyze_simplification(
    pairs: Iterable[tuple[SentenceStatistics, SentenceStatistics]],
) -> SimplificationAnalysis:
    """Build the histograms and select the examples from (reference, re-translation) `pairs`."""
    histograms, candidates = (SimilarityHistograms(), SimilarityHistograms()), []
    for pair in pairs:
        for side_histograms, sentence in zip(histograms, pair, strict=True):
            side_histograms.add_sentence(sentence)
        if (
            6 <= len(pair[0].crossings) <= 25
            and _compute_crossing_reduction(pair) > 0
            and _is_paraphrase(pair)
        ):
            candidates.append(pair)
    return SimplificationAnalysis(
        *histograms, heapq.nlargest(EXAMPLE_COUNT, candidates, _compute_crossing_reduction)
    )


def _measure_sentence(row: AlignedRow) -> SentenceStatistics:
    pair, tokens, links, _ = row
    source_length, target_length = (len(side.split()) for side in tokens)
    return SentenceStatistics(
        *pair, target_length - source_length, count_crossings(parse_links(links), source_length)
    )


def _compute_crossing_reduction(pair: tuple[SentenceStatistics, SentenceStatistics]) -> float:
    return (sum(pair[0].crossings) - sum(pair[1].crossings)) / len(pair[0].crossings)


def _is_paraphrase(pair: tuple[SentenceStatistics, SentenceStatistics]) -> bool:
    """Return whether the two targets share over 70% of their character bigrams.

    This excludes truncated translations and copies of the source, which also have few crossings.
    """
    reference_bigrams, automatic_bigrams = (
        Counter(pairwise(sentence.target.lower())) for sentence in pair
    )
    shared_count = (reference_bigrams & automatic_bigrams).total()
    return shared_count > 0.7 * max(reference_bigrams.total(), automatic_bigrams.total())


def _compute_mean_magnitude(histogram: Counter[int]) -> float:
    return sum(abs(value) * count for value, count in histogram.items()) / histogram.total()

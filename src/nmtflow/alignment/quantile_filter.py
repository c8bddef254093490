"""Find a model's worst translations by their word alignment score against the source.

The model's own score is unsuitable: it assigns high probability to repetition loops.
"""

from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from nmtflow.alignment.score_filter import compute_alignment_scores, split_words
from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.stored_corpus import StoredCorpus

REFERENCE_SAMPLE_SIZE = 500_000
LENGTH_SMOOTHING = 6
"""Added to the word count, so that a single word does not determine a short pair's score."""


def find_lowest_scoring_pairs(
    corpus: StoredCorpus, reference: StoredCorpus, fraction: float, thread_count: int
) -> NDArray[np.bool_]:
    """Return a mask of the `fraction` of `corpus` with the lowest alignment score per word.

    The lexicon is learned from both `reference` and `corpus`.
    """
    pairs = chain(reference.sample_pairs(REFERENCE_SAMPLE_SIZE), corpus.iter_pairs())
    reference_count = sum(1 for _ in reference.sample_pairs(REFERENCE_SAMPLE_SIZE))
    scores = compute_alignment_scores(
        ((strip_annotations(source), strip_annotations(target)) for source, target in pairs),
        thread_count,
    )
    evidence = np.fromiter(islice(scores, reference_count, None), np.float32)
    lengths = np.fromiter(
        (len(split_words(" ".join(pair))) for pair in corpus.iter_pairs()), np.int32
    )
    order = np.argsort(evidence / (lengths + LENGTH_SMOOTHING), kind="stable")
    is_lowest = np.zeros(len(order), np.bool_)
    is_lowest[order[: int(fraction * len(order))]] = True
    return is_lowest

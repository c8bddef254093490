"""Select the n-best hypothesis closest to the reference (Crego et al., 2016, section 5.2)."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import regex
from numpy.typing import NDArray

from nmtflow.corpus.annotations import strip_annotations
from nmtflow.text.word_cache import WordCache
from nmtflow.utils.jit import compile_kernel

MAX_NGRAM_ORDER = 4
_WORD = regex.compile(r"(?V1)[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+|\S")


def select_oracle_hypothesis(hypotheses: Sequence[str], reference: str) -> str:
    """Return the hypothesis with the highest GLEU against `reference`; the first on a tie."""
    if len(hypotheses) == 1:
        return hypotheses[0]
    hashed_texts = [
        list(chain.from_iterable(map(_hash_words_cached, strip_annotations(text).split())))
        for text in (reference, *hypotheses)
    ]
    word_hashes = np.fromiter(chain(*hashed_texts), np.int64)
    ends = np.cumsum(list(map(len, hashed_texts)))
    return hypotheses[int(_compute_gleu_scores(word_hashes, ends).argmax())]


def _hash_words(chunk: str) -> tuple[int, ...]:
    return tuple(map(hash, _WORD.findall(chunk.lower())))


_hash_words_cached = WordCache(_hash_words).__getitem__


@compile_kernel
def _compute_gleu_scores(
    word_hashes: NDArray[np.int64], ends: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return the GLEU of each hypothesis, or -1 for an empty one.

    `word_hashes` concatenates the reference and the hypotheses; `ends` [1 + hypotheses] holds their
    end offsets. GLEU divides the matches by the larger of the two n-gram counts, so it favors
    neither short nor long hypotheses.
    """
    reference, scores = word_hashes[: ends[0]], np.full(len(ends) - 1, -1.0)
    for index in range(len(scores)):
        hypothesis = word_hashes[ends[index] : ends[index + 1]]
        is_matched = np.zeros((MAX_NGRAM_ORDER, len(reference)), np.bool_)
        match_count, ngram_count = 0, 0
        for i in range(len(hypothesis)):
            matched_orders = 0  # Bit n is set once the (n + 1)-gram at i is matched.
            for j in range(len(reference)):
                for n in range(min(MAX_NGRAM_ORDER, len(hypothesis) - i, len(reference) - j)):
                    if hypothesis[i + n] != reference[j + n]:
                        break
                    if not is_matched[n, j] and not matched_orders >> n & 1:
                        is_matched[n, j] = True
                        match_count += 1
                        matched_orders |= 1 << n
        for n in range(MAX_NGRAM_ORDER):
            ngram_count += max(0, max(len(hypothesis), len(reference)) - n)
        if len(hypothesis):
            scores[index] = match_count / ngram_count
    return scores

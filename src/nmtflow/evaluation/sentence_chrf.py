"""sacreBLEU's sentence-level chrF, vectorized over the translations of one line."""

import sys
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.chrf import CHRF


def compute_sentence_chrf(hypotheses: Sequence[str], references: Sequence[str]) -> list[float]:
    """Return the chrF of each of `hypotheses` against the closest of `references`."""
    texts = ["".join(text.split()) for text in (*references, *hypotheses)]
    lengths = np.array([len(text) for text in texts])
    # These arrays have the shape [order, hypothesis, reference], or broadcast to it.
    match_counts = _count_ngram_matches("".join(texts), lengths, len(references))
    ngram_counts = lengths - np.arange(CHRF.CHAR_ORDER)[:, None]
    hypothesis_counts = ngram_counts[:, len(references) :, None]
    reference_counts = ngram_counts[:, None, : len(references)]
    order_counts = ((hypothesis_counts > 0) & (reference_counts > 0)).sum(0).clip(1)
    precision = (match_counts / hypothesis_counts.clip(1)).sum(0) / order_counts
    recall = (match_counts / reference_counts.clip(1)).sum(0) / order_counts
    weight = CHRF.BETA**2
    scores = (1 + weight) * precision * recall / (weight * precision + recall).clip(1e-16)
    return list((100 * scores.max(1)).tolist())


def _count_ngram_matches(
    joined_texts: str, lengths: NDArray[np.int64], reference_count: int
) -> NDArray[np.int64]:
    """Return the clipped matches of character n-grams, as [order, hypothesis, reference].

    `joined_texts` is the concatenation of the references and the hypotheses, which have `lengths`.
    """
    code_points = np.frombuffer(joined_texts.encode("utf-32-le"), "<u4")
    text_indices = np.repeat(np.arange(len(lengths)), lengths)
    ngram_ids, match_counts = np.zeros(len(code_points), np.int64), []
    for offset in range(CHRF.CHAR_ORDER):
        # An n-gram is identified by the id of its prefix and by its last character.
        last_characters = code_points[offset:]
        keys = ngram_ids[: len(last_characters)] * (sys.maxunicode + 1) + last_characters
        distinct_keys, ngram_ids = np.unique(keys, return_inverse=True)
        is_within_text = text_indices[: len(keys)] == text_indices[offset:]
        shape = len(lengths), len(distinct_keys)
        cells = (text_indices[offset:] * shape[1] + ngram_ids)[is_within_text]
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        match_counts.append(
            np.minimum(counts[reference_count:, None], counts[:reference_count]).sum(2)
        )
    return np.array(match_counts)

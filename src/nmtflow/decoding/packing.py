"""Sources and hypotheses as tuples of bytes.

The process that drives a GPU handles every sentence while it holds the GIL. These tuples cost it a
fraction of what lists of ids, arrays and named tuples cost to build and to pickle.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nmtflow.text.postprocessing import Hypothesis
from nmtflow.text.processor import EncodedSentence

PackedSource = tuple[int, bytes, bool]
"""The length, the int32 ids [length, 1 + factors], and whether hypotheses need attention."""
PackedHypothesis = tuple[int, bytes, float, bytes]
"""The length, the int32 ids [length, 1 + factors], the score, and any attention [length, S]."""
PackedResults = list[list[PackedHypothesis]]
"""The hypotheses of each source, in descending order of score."""


def search_sentences(
    search_packed: Callable[[list[PackedSource]], PackedResults],
    sources: Sequence[EncodedSentence],
    needs_attention: Sequence[bool],
) -> list[list[Hypothesis]]:
    """Pack `sources`, pass them to `search_packed`, and return the unpacked hypotheses."""
    results = search_packed(list(map(_pack_source, sources, needs_attention)))
    return [[_unpack_hypothesis(*packed) for packed in result] for result in results]


def _pack_source(source: EncodedSentence, needs_attention: bool) -> PackedSource:
    ids = np.array([source.ids, *source.factors], np.int32)
    return len(source.ids), ids.T.tobytes(), needs_attention


def _unpack_hypothesis(length: int, ids: bytes, score: float, attention: bytes) -> Hypothesis:
    token_ids, *factors = np.frombuffer(ids, np.int32).reshape(length, -1).T.tolist()
    weights = np.frombuffer(attention, np.float32).reshape(length, -1).copy() if attention else None
    return Hypothesis(token_ids, factors, score, weights)

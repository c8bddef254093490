"""Beam search for any number of sentences, in length-sorted batches that fit the engine."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nmtflow.decoding.constraints import Constraints
from nmtflow.decoding.engine import Engine
from nmtflow.decoding.packing import PackedResults, PackedSource, search_sentences
from nmtflow.decoding.search import BeamSearchConfig, beam_search
from nmtflow.decoding.shallow_fusion import ShallowFusionConfig, ShallowFusionScorer, TokenHashes
from nmtflow.text.postprocessing import Hypothesis
from nmtflow.text.processor import EncodedSentence, TextProcessor


class SearchRequest(NamedTuple):
    sources: list[EncodedSentence]
    needs_attention: list[bool]
    search_config: BeamSearchConfig
    banned_ids: tuple[int, ...]

    def select_sources(self, indices: list[int]) -> "SearchRequest":
        return self._replace(
            sources=[self.sources[index] for index in indices],
            needs_attention=[self.needs_attention[index] for index in indices],
        )


SearchFunction = Callable[[SearchRequest], list[list[Hypothesis]]]
"""Maps a request to the hypotheses of each source, in descending order of score."""
SearchOptions = tuple[BeamSearchConfig, tuple[int, ...]]
"""The `search_config` and `banned_ids` of a request."""
PackedSearchFunction = Callable[[SearchOptions, list[PackedSource]], PackedResults]


def run_search_request(
    search_packed: PackedSearchFunction, request: SearchRequest
) -> list[list[Hypothesis]]:
    search = partial(search_packed, (request.search_config, request.banned_ids))
    return search_sentences(search, request.sources, request.needs_attention)


class BatchSearcher:
    """A SearchFunction that halves the engine's `batch_tokens` if a batch runs out of memory."""

    def __init__(
        self,
        text_processor: TextProcessor,
        engine: Engine,
        fusion_config: ShallowFusionConfig | None,
    ) -> None:
        self._engine, self._constraints = engine, Constraints.from_text_processor(text_processor)
        self._fusion = (
            (fusion_config, TokenHashes.from_vocabulary(text_processor.vocabulary))
            if fusion_config
            else None
        )

    def __call__(self, request: SearchRequest) -> list[list[Hypothesis]]:
        return run_search_request(self.search_packed, request)

    def search_packed(self, options: SearchOptions, sources: list[PackedSource]) -> PackedResults:
        engine, constraints, (config, banned_ids) = self._engine, self._constraints, options
        if banned_ids:
            constraints = replace(constraints, banned_ids=banned_ids)
        lengths = np.array([length for length, _, _ in sources])
        order, beam_size = np.argsort(-lengths, stable=True), max(config.beam_size, config.n_best)
        sorted_results: PackedResults = []
        while len(indices := order[len(sorted_results) :][: max(1, engine.batch_tokens)]):
            token_counts = beam_size * engine.count_batch_tokens(lengths[indices])
            batch_size = max(1, int(token_counts.searchsorted(engine.batch_tokens, "right")))
            batch = [sources[index] for index in indices[:batch_size].tolist()]
            fusion_scorer = ShallowFusionScorer(*self._fusion, batch_size) if self._fusion else None
            try:
                sorted_results += beam_search(engine, batch, constraints, config, fusion_scorer)
            except MemoryError:
                if batch_size == 1:
                    raise
                engine.batch_tokens = int(token_counts[batch_size - 1]) // 2
        return [sorted_results[index] for index in order.argsort().tolist()]

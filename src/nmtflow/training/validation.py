"""Evaluate the current weights on the dev set."""

import math
from collections.abc import Sequence

import torch

from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.stored_corpus import SentencePair
from nmtflow.decoding.batching import BatchSearcher, SearchRequest
from nmtflow.decoding.engine_factory import open_engine
from nmtflow.decoding.line_translator import Line, LineTranslator, TranslationBatch
from nmtflow.decoding.search import BeamSearchConfig
from nmtflow.evaluation.metrics import create_bleu_metric
from nmtflow.models.model_directory import TranslationModel
from nmtflow.text.postprocessing import Hypothesis
from nmtflow.training.perplexity import PerplexityEvaluator
from nmtflow.utils.errors import UserError

MAX_VALIDATION_PAIRS = 2000


def sample_validation_pairs(
    dev_pairs: Sequence[SentencePair], max_count: int
) -> list[SentencePair]:
    """Return at most `max_count` evenly spaced pairs that have text on both sides."""
    if not (pairs := [pair for pair in dev_pairs if all(map(str.strip, pair))]):
        raise UserError("The dev set has no pair with text on both sides.")
    return pairs[:: math.ceil(len(pairs) / max_count)]


class Validator:
    def __init__(
        self,
        model: TranslationModel,
        dev_pairs: Sequence[SentencePair],
        device: torch.device,
        split_sentences: bool = True,
    ) -> None:
        self._model, self._device = model, device
        pairs = sample_validation_pairs(dev_pairs, MAX_VALIDATION_PAIRS)
        lines = [Line(source, None, "neutral") for source, _ in pairs]
        self._translation_batch = TranslationBatch(
            lines, BeamSearchConfig(1), split_sentences=split_sentences
        )
        self._translator = LineTranslator(
            model.text_processor, self._run_search, model.settings.max_length, {}, None
        )
        self._requests = list(self._translator.build_requests(self._translation_batch))
        self._searcher: BatchSearcher | None = None
        references = [strip_features(target) for _, target in pairs]
        self._bleu_metric = create_bleu_metric(model.text_processor.languages[1].code, [references])
        self._perplexity_evaluator = PerplexityEvaluator(model, pairs, device)

    def warm_up(self) -> None:
        """Compile and verify the GPU's decoding kernels before the first step."""
        if self._device.type == "cuda":
            self._searcher = self._open_searcher()

    def __call__(self) -> tuple[float, float]:
        """Return the network's perplexity per subword and its BLEU with greedy decoding."""
        perplexity = self._perplexity_evaluator(self._model.network)
        translations = self._translator.translate_requests(self._requests, self._translation_batch)
        texts = [best.text for (best,) in translations]
        return perplexity, self._bleu_metric.corpus_score(texts, None).score

    def _run_search(self, request: SearchRequest) -> list[list[Hypothesis]]:
        # A GPU engine reads the network's current weights. A CPU engine has a copy of them.
        return (self._searcher or self._open_searcher())(request)

    def _open_searcher(self) -> BatchSearcher:
        # On a GPU the engine shares the network, so it must select the precision of training.
        precision = self._model.settings.precision if self._device.type == "cuda" else "auto"
        engine = open_engine([self._model], self._device.type, precision, shortlist=True)
        return BatchSearcher(self._model.text_processor, engine, None)

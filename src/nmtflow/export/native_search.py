"""CTranslate2's beam search for one of nmtflow's own models."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from nmtflow.decoding.generation import GenerationOptions
from nmtflow.text.postprocessing import Hypothesis
from nmtflow.text.processor import EncodedSentence, TextProcessor, get_max_output_length
from nmtflow.text.vocabulary import EOS_ID, UNK_ID

MISMATCH_PENALTY = 6.0
"""Subtracted from the log-probability for each missing, repeated or spurious placeholder."""
_REPETITION = re.compile(r"(.)\1{3}|(.{2,6})\2\2", re.DOTALL)


class NativeSearcher:
    """CTranslate2 cannot constrain placeholders, so they are checked after its search."""

    def __init__(self, text_processor: TextProcessor, engine: Any) -> None:
        self.text_processor, self._engine = text_processor, engine

    def search_sentences(
        self,
        sources: Sequence[EncodedSentence],
        needs_attention: Sequence[bool],
        options: GenerationOptions,
    ) -> list[list[Hypothesis]]:
        """Return the best hypothesis of each source, as a list of one."""
        is_placeholder = self.text_processor.placeholder_ids.__contains__
        return_attention = any(needs_attention) or any(
            any(map(is_placeholder, source.ids)) for source in sources
        )
        hypotheses = self._run_beam_search(sources, options, return_attention)
        # Blocking repeated n-grams harms good translations, so it is used only to retry the
        # hypotheses that are degenerate repetitions.
        repetitive_indices = [
            index
            for index, hypothesis in enumerate(hypotheses)
            if _REPETITION.search("".join(map(chr, hypothesis.ids)))
        ]
        retried = self._run_beam_search(
            [sources[index] for index in repetitive_indices],
            options,
            return_attention,
            no_repeat_ngram_size=3,
        )
        for index, hypothesis in zip(repetitive_indices, retried, strict=True):
            hypotheses[index] = hypothesis
        return [[hypothesis] for hypothesis in hypotheses]

    def _run_beam_search(
        self,
        sources: Sequence[EncodedSentence],
        options: GenerationOptions,
        return_attention: bool,
        no_repeat_ngram_size: int = 0,
    ) -> list[Hypothesis]:
        if not sources:
            return []
        vocabulary = self.text_processor.vocabulary
        control_ids = set(range(self.text_processor.placeholder_ids.start)) - {EOS_ID, UNK_ID}
        results = self._engine.translate_batch(
            [[vocabulary.pieces[token_id] for token_id in source.ids] for source in sources],
            beam_size=options.beam_size,
            num_hypotheses=options.beam_size,
            length_penalty=options.length_penalty,
            max_batch_size=64,
            max_input_length=0,
            max_decoding_length=get_max_output_length(max(len(source.ids) for source in sources)),
            disable_unk=bool(vocabulary.subword_model),
            suppress_sequences=[[vocabulary.pieces[token_id]] for token_id in control_ids],
            return_scores=True,
            return_attention=return_attention,
            no_repeat_ngram_size=no_repeat_ngram_size,
        )
        return [
            self._select_hypothesis(*source_and_result, options.length_penalty)
            for source_and_result in zip(sources, results, strict=True)
        ]

    def _select_hypothesis(
        self, source: EncodedSentence, result: Any, length_penalty: float
    ) -> Hypothesis:
        """Return the best hypothesis of `result` after the placeholder mismatch penalty."""
        token_ids = self.text_processor.vocabulary.id_by_piece
        placeholder_ids = self.text_processor.placeholder_ids
        expected = Counter(filter(placeholder_ids.__contains__, source.ids))
        hypotheses = [[token_ids[piece] for piece in pieces] for pieces in result.hypotheses]

        def score_hypothesis(rank: int) -> float:
            actual = Counter(filter(placeholder_ids.__contains__, hypotheses[rank]))
            mismatch_count = (expected - actual).total() + (actual - expected).total()
            return float(
                result.scores[rank]
                - MISMATCH_PENALTY * mismatch_count / (len(hypotheses[rank]) + 1) ** length_penalty
            )

        best_rank = max(range(len(hypotheses)), key=score_hypothesis)
        max_length = get_max_output_length(len(source.ids))
        attention = (
            np.array(result.attention[best_rank][:max_length], np.float32)
            if result.attention
            else None
        )
        return Hypothesis(hypotheses[best_rank][:max_length], [], 0.0, attention)

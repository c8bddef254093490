"""The search of a pretrained model: translate plain text, verify its values, and retry failures.

A model translates a sentence best with its real values. One that it lost or changed gets a simpler
stand-in in the next attempt. If the last attempt fails too, postprocessing inserts the value.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nmtflow.decoding.generation import (
    Generation,
    GenerationOptions,
    SubwordAttention,
    TextGenerator,
)
from nmtflow.text.aligned_text import Span
from nmtflow.text.placeholders import TERM_TYPE
from nmtflow.text.postprocessing import Hypothesis, build_diagonal_attention
from nmtflow.text.pretrained_processor import PretrainedTextProcessor
from nmtflow.text.processor import TARGET, EncodedSentence
from nmtflow.text.special_tokens import JOINER, escape_reserved
from nmtflow.text.tokenizer import detokenize, find_token_spans
from nmtflow.text.value_matching import list_stand_ins, locate_values, match_corrupted_values
from nmtflow.text.vocabulary import UNK_ID

if TYPE_CHECKING:
    from nmtflow.decoding.batching import SearchRequest


class PretrainedSearcher:
    """A SearchFunction for the sentences that its `text_processor` encodes."""

    def __init__(self, generator: TextGenerator, languages: Sequence[str]) -> None:
        self._generator = generator
        self.text_processor = PretrainedTextProcessor(
            languages, generator.pieces, generator.characters, generator.split_subwords
        )

    def __call__(self, request: "SearchRequest") -> list[list[Hypothesis]]:
        config = request.search_config
        options = GenerationOptions(config.beam_size, config.n_best, config.length_penalty)
        return self.search_sentences(request.sources, request.needs_attention, options)

    def search_sentences(
        self,
        sources: Sequence[EncodedSentence],
        needs_attention: Sequence[bool],
        options: GenerationOptions,
    ) -> list[list[Hypothesis]]:
        pending = sentences = [
            _SentenceSearch(self.text_processor, *item)
            for item in zip(sources, needs_attention, strict=True)
        ]
        while pending:
            texts = [detokenize(sentence.get_input_tokens()) for sentence in pending]
            distinct_texts = list(dict.fromkeys(texts))
            return_attention = any(sentence.needs_attention for sentence in pending)
            beams = self._generator.generate_texts(distinct_texts, options, return_attention)
            beam_by_text = dict(zip(distinct_texts, beams, strict=True))
            for sentence, text in zip(pending, texts, strict=True):
                sentence.record_attempt(beam_by_text[text], options.n_best)
            pending = [sentence for sentence in pending if sentence.needs_retry]
        return [sentence.hypotheses for sentence in sentences]


class _SentenceSearch:
    """The stand-ins that remain to be tried for one sentence, and its best hypotheses so far."""

    def __init__(
        self, text_processor: PretrainedTextProcessor, source: EncodedSentence, is_aligned: bool
    ) -> None:
        self._text_processor = text_processor
        self._tokens, self._values = source.tokens, source.values
        self._unprotected_text = detokenize(
            token for token in self._tokens if token not in self._values
        )
        self._stand_ins = list_stand_ins(
            self._values, self._unprotected_text, text_processor.source_alphabet.characters
        )
        self._is_aligned = is_aligned
        self.needs_attention = is_aligned or bool(self._values)
        self.needs_retry = False
        self.hypotheses: list[Hypothesis] = []
        self._missing_count = len(self._values) + 1

    def get_input_tokens(self) -> list[str]:
        return [
            escape_reserved(self._stand_ins[token][0]) if token in self._values else token
            for token in self._tokens
        ]

    def record_attempt(self, beam: list[Generation], n_best: int) -> None:
        """Keep `beam` if it lacks fewer values than earlier ones, and advance their stand-ins."""
        surrogates = {key: texts[0] for key, texts in self._stand_ins.items() if len(texts) == 1}
        candidates = []
        for generation in beam:
            matches = locate_values(self._text_processor, self._values, surrogates, generation.text)
            matched_placeholders = {placeholder for _, placeholder in matches}
            missing = [
                placeholder
                for placeholder in self._values
                if placeholder not in matched_placeholders
            ]
            candidates.append((generation, matches, missing))
            if sum(not missing for _, _, missing in candidates) == n_best:
                break
        candidates.sort(key=lambda candidate: len(candidate[2]))
        missing = candidates[0][2]
        if len(missing) < self._missing_count:
            self._missing_count = len(missing)
            self.hypotheses = [
                self._build_hypothesis(*candidate)
                for candidate in candidates[:n_best]
                if len(candidate[2]) == len(missing)
            ]
        replaceable = [placeholder for placeholder in missing if placeholder not in surrogates]
        for placeholder in replaceable:
            del self._stand_ins[placeholder][0]
        self.needs_retry = bool(replaceable)

    def _build_hypothesis(
        self, generation: Generation, matches: list[tuple[Span, str]], missing: list[str]
    ) -> Hypothesis:
        text = generation.text
        if not any(map(str.isalnum, text)):
            # Copy the source, as for any model that writes no word.
            return Hypothesis([UNK_ID], [], generation.score, None, list(self._tokens))
        if corruptible := [
            placeholder
            for placeholder in missing
            if self._values[placeholder].entity.entity_type != TERM_TYPE
            or len(self._stand_ins[placeholder]) == 1
        ]:
            matches = match_corrupted_values(corruptible, matches, self._unprotected_text, text)
        words, spans = self._split_translation(text, matches)
        attention = None
        if generation.get_attention and (self._is_aligned or missing):
            tokens = self.get_input_tokens()
            token_spans = find_token_spans(detokenize(tokens), tokens)
            attention = _pool_attention(generation.get_attention(), token_spans, spans)
        elif self._is_aligned:
            attention = build_diagonal_attention(len(words), len(self._tokens))
        return Hypothesis([UNK_ID] * generation.length, [], generation.score, attention, words)

    def _split_translation(
        self, text: str, matches: list[tuple[Span, str]]
    ) -> tuple[list[str], list[Span]]:
        """Return the tokens of `text`, with a placeholder for each match, and their spans."""
        tokenizer = self._text_processor.languages[TARGET].tokenizer
        words: list[str] = []
        spans: list[Span] = []

        def append_word(word: str, span: Span, is_boundary: bool) -> None:
            if is_boundary and spans and spans[-1][1] == span[0]:
                words.append(JOINER)
                spans.append((span[0], span[0]))
            words.append(word)
            spans.append(span)

        offset = 0
        for span, placeholder in [*matches, ((len(text), len(text)), "")]:
            gap = text[offset : span[0]]
            tokens = tokenizer(gap)
            for token, (start, end) in zip(tokens, find_token_spans(gap, tokens), strict=True):
                append_word(token, (offset + start, offset + end), start == 0)
            if placeholder:
                append_word(placeholder, span, True)
            offset = span[1]
        return words, spans


def _pool_attention(
    attention: SubwordAttention, token_spans: list[Span], word_spans: list[Span]
) -> NDArray[np.float32]:
    """Return [target words, source tokens]: a sum over source subwords, a mean over target ones."""
    rows = _build_overlap_matrix(word_spans, attention.target_spans)
    columns = _build_overlap_matrix(token_spans, attention.source_spans)
    weights = rows @ attention.weights @ columns.T
    return np.asarray(weights / (weights.sum(1, keepdims=True) + 1e-9), np.float32)


def _build_overlap_matrix(spans: list[Span], subword_spans: list[Span]) -> NDArray[np.float32]:
    starts, ends = np.array(spans).reshape(-1, 2, 1).transpose(1, 0, 2)
    subword_starts, subword_ends = np.array(subword_spans).reshape(-1, 2).T
    return np.asarray((starts < subword_ends) & (subword_starts < ends), np.float32)

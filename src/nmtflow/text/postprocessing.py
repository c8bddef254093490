"""Target postprocessing: convert a hypothesis to text with each placeholder value exactly once."""

from collections.abc import Iterable, Iterator
from itertools import compress, count, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtflow.text.aligned_text import ENTITY_CONFIDENCE, AlignedText, AlignedWord, TextEdit
from nmtflow.text.entities.separators import expand_elision, select_separator
from nmtflow.text.lexical_table import compute_link_probabilities
from nmtflow.text.locale_data import convert_to_uppercase
from nmtflow.text.preprocessing import Segment
from nmtflow.text.processor import TARGET, TextProcessor
from nmtflow.text.special_tokens import JOINER, SPECIAL_OPEN, is_special_token
from nmtflow.text.symbols import insert_symbols
from nmtflow.text.tokenizer import detokenize_string
from nmtflow.text.vocabulary import BASE_SPECIAL_TOKENS, UNK_ID


class Hypothesis(NamedTuple):
    """One result of beam search for one segment."""

    ids: list[int]
    factors: list[list[int]]
    score: float
    attention: NDArray[np.float32] | None
    """[target ids, source ids], or [words, source tokens] if `words` is set"""
    words: list[str] | None = None
    """The tokens and placeholders, from a pretrained model. `ids` then gives only the length."""


_TargetToken = tuple[str, int | None, float, tuple[str, ...]]
"""(target token, source token index or None, link confidence, word features)"""


def render_hypothesis(
    text_processor: TextProcessor, line: str, segment: Segment, hypothesis: Hypothesis | None
) -> AlignedText:
    """Return the translation of `segment`, aligned to the source.

    Target spans are relative to the returned text; source spans are relative to `line`.
    """
    if not hypothesis:
        return _copy_source(line, segment)
    tokens: Iterable[_TargetToken] | None = None
    if (
        hypothesis.attention is None
        and not text_processor.has_features
        and not segment.symbol_spans
    ):
        # Most sentences need no alignment, which costs as much as a greedy search.
        words = hypothesis.words
        if words is None:
            words = text_processor.decode_words(hypothesis.ids, hypothesis.factors)
        if all(words.count(placeholder) == 1 for placeholder in segment.placeholder_values):
            tokens = _iter_unaligned_tokens(words, segment)
    tokens = tokens or _build_target_tokens(text_processor, segment, hypothesis)
    translation = _join_tokens(tokens, segment, text_processor.languages[TARGET].code)
    if not translation.text.strip():
        return _copy_source(line, segment)
    if segment.symbol_spans:
        return insert_symbols(line, segment.symbol_spans, segment.token_spans, translation)
    return translation


def _join_tokens(tokens: Iterable[_TargetToken], segment: Segment, language: str) -> AlignedText:
    text, words, follows_joiner, previous_value = "", [], True, None
    edits: list[TextEdit] = []
    for token, source_index, confidence, features in tokens:
        value = segment.placeholder_values.get(token)
        token_text = value or " ".join(detokenize_string(token).splitlines())
        if segment.is_all_caps and not value:
            token_text = convert_to_uppercase(language, token_text)
        if token_text:
            is_joined = follows_joiner or token[0] == JOINER
            if text:
                text += select_separator(text, previous_value, token_text, value, is_joined)
            if value and not previous_value:
                edits += expand_elision(text, value, language)
            if source_index is not None:
                span = (len(text), len(text) + len(token_text))
                source_span = segment.token_spans[source_index]
                words.append(AlignedWord(span, source_span, confidence, features))
            text, previous_value = text + token_text, value
        follows_joiner = token[-1] == JOINER
    translation = AlignedText(text, words)
    if segment.is_all_caps:
        edits = [(start, end, replacement.upper()) for start, end, replacement in edits]
    return translation.copy_with_edits(edits) if edits else translation


def _iter_unaligned_tokens(words: list[str], segment: Segment) -> Iterator[_TargetToken]:
    """Yield the placeholders of `words`, and each run of other words as one unaligned token."""
    start = 0
    run: list[str] = []
    if SPECIAL_OPEN in "".join(words):
        for index in compress(count(), map(str.startswith, words, repeat(SPECIAL_OPEN))):
            run += words[start:index]
            start = index + 1
            if words[index] in segment.placeholder_values:
                if run:
                    yield " ".join(run), None, 0.0, ()
                yield words[index], segment.tokens.index(words[index]), ENTITY_CONFIDENCE, ()
                run = []
    if run := run + words[start:]:
        yield " ".join(run), None, 0.0, ()


def _build_target_tokens(
    text_processor: TextProcessor, segment: Segment, hypothesis: Hypothesis
) -> list[_TargetToken]:
    if hypothesis.words is None:
        target_words, starts, features = text_processor.decode_ids(*hypothesis[:2])
    else:
        target_words, starts = list(hypothesis.words), list(range(len(hypothesis.words)))
        features = [()] * len(starts)
    attention = _compute_word_attention(hypothesis, starts, segment)
    link_probabilities = attention
    if hypothesis.attention is not None:
        link_probabilities = compute_link_probabilities(
            attention, segment.tokens, target_words, text_processor.lexical_table
        )
    missing_placeholders = segment.get_placeholder_indices()
    source_indices = link_probabilities.argmax(1).tolist()
    confidences = link_probabilities.max(1).tolist()
    for index in compress(range(len(target_words)), map(is_special_token, target_words)):
        word, source_token = target_words[index], segment.tokens[source_indices[index]]
        if word in missing_placeholders:
            source_indices[index] = missing_placeholders.pop(word)
            confidences[index] = ENTITY_CONFIDENCE
        else:
            is_copied = word == BASE_SPECIAL_TOKENS[UNK_ID] and not is_special_token(source_token)
            target_words[index] = source_token if is_copied else ""
    tokens: list[_TargetToken] = list(
        zip(target_words, source_indices, confidences, features, strict=True)
    )
    # Insert each placeholder that the search omitted where its attention weight is highest.
    insertion_indices = {
        placeholder: _find_insertion_index(target_words, attention[:, source_index])
        for placeholder, source_index in missing_placeholders.items()
    }
    for placeholder in sorted(
        insertion_indices,
        key=lambda placeholder: (
            -insertion_indices[placeholder],
            -missing_placeholders[placeholder],
        ),
    ):
        tokens.insert(
            insertion_indices[placeholder],
            (placeholder, missing_placeholders[placeholder], ENTITY_CONFIDENCE, ()),
        )
    return [token for token in tokens if token[0]]


def _find_insertion_index(target_words: list[str], attention: NDArray[np.float32]) -> int:
    """Return the argmax of `attention` [target words], moved to the start of a split word."""
    index = int(attention.argmax()) if target_words else 0
    while index and target_words[index - 1][-2:-1].isalpha() and JOINER in target_words[index - 1]:
        index -= 1
    return index


def _compute_word_attention(
    hypothesis: Hypothesis, starts: list[int], segment: Segment
) -> NDArray[np.float32]:
    """Return attention as [target words, source tokens]; diagonal if `hypothesis` has none."""
    assert segment.encoded
    word_count, token_count = len(starts), len(segment.tokens)
    if hypothesis.attention is None or not word_count:
        return build_diagonal_attention(word_count, token_count)
    if hypothesis.words is not None:
        return hypothesis.attention
    token_starts = np.searchsorted(segment.encoded.word_indices, np.arange(token_count + 1))
    word_attention = np.add.reduceat(hypothesis.attention[starts], token_starts, axis=1)
    return word_attention[:, :token_count]


def build_diagonal_attention(word_count: int, token_count: int) -> NDArray[np.float32]:
    token_indices = np.arange(word_count) * token_count // max(word_count, 1)
    return np.eye(token_count, dtype=np.float32)[token_indices]


def _copy_source(line: str, segment: Segment) -> AlignedText:
    """Return the source text of `segment` with only its entities translated."""
    offset = segment.span[0]
    words = [
        AlignedWord((start - offset, end - offset), (start, end), ENTITY_CONFIDENCE)
        for start, end in (*segment.token_spans, *segment.symbol_spans)
    ]
    edits = [
        (*words[index].target_span, segment.placeholder_values[placeholder])
        for placeholder, index in segment.get_placeholder_indices().items()
    ]
    return AlignedText(line[slice(*segment.span)], sorted(words)).copy_with_edits(edits)

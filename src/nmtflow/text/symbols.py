"""Symbols that bypass the network: removed from a sentence, and inserted into its translation."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

import regex

from nmtflow.text.aligned_text import (
    ENTITY_CONFIDENCE,
    AlignedText,
    AlignedWord,
    Span,
    TextEdit,
    invert_edits,
    resolve_overlaps,
)
from nmtflow.text.projection import Projector

_WORD_CHARACTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_CLAUSE_PUNCTUATION = regex.compile(r"[\p{Term}\p{Ps}\p{Pe}\p{Pd}…]")


def merge_symbol_spans(text: str, spans: Iterable[Span]) -> list[Span]:
    """Return `spans` in text order, merging those with only whitespace between them."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and not text[merged[-1][1] : start].strip():
            start = merged.pop()[0]
        merged.append((start, end))
    return merged


def build_symbol_removal(text: str, span: Span) -> TextEdit:
    """Return the edit that removes the symbol at `span`, leaving `text` with ordinary spacing."""
    start, end = span
    before, after = text[start - 1 : start], text[end : end + 1]
    if before == " " and _CLAUSE_PUNCTUATION.match(after):
        return start - 1, end, ""
    # The characters on the two sides must not merge into one token.
    return (
        start,
        end,
        " " * (bool(_WORD_CHARACTER.match(before)) == bool(_WORD_CHARACTER.match(after))),
    )


def insert_symbols(
    line: str, symbol_spans: Sequence[Span], token_spans: Sequence[Span], translation: AlignedText
) -> AlignedText:
    """Insert the text at `symbol_spans` of `line` into the `translation` of `token_spans`."""
    if symbol_spans[-1][0] >= token_spans[-1][1]:
        translation = remove_added_period(line[slice(*token_spans[-1])], translation)
    words = translation.merge_compound_parts()
    projector = Projector(words)
    insertions = []
    for span in symbol_spans:
        token_index = bisect_left(token_spans, span)
        if token_index == 0:
            edit = 0, 0, line[span[0] : token_spans[0][0]]
        elif token_index == len(token_spans):
            start = min(token_spans[-1][1], span[0])
            edit = len(translation.text), len(translation.text), line[start : span[1]]
        else:
            neighbors = token_spans[token_index - 1], token_spans[token_index]
            word_index = _project_symbol(line, span, neighbors, projector)
            edit = _build_insertion(line, span, translation.text, words, word_index)
        insertions.append((edit, span))
    insertions.sort(key=lambda insertion: insertion[0][:2])
    edits = resolve_overlaps([edit for edit, _ in insertions])
    result = translation.copy_with_edits(edits)
    symbol_words = []
    for (edit, span), (offset, _, _) in zip(
        insertions, invert_edits(translation.text, edits), strict=True
    ):
        start = offset + edit[2].index(line[slice(*span)])
        symbol_words.append(
            AlignedWord((start, start + span[1] - span[0]), span, ENTITY_CONFIDENCE)
        )
    return result._replace(words=sorted(result.words + symbol_words))


def remove_added_period(source: str, translation: AlignedText) -> AlignedText:
    """Remove a final period of `translation` if the fragment `source` ends without punctuation."""
    length = len(translation.text)
    if length > 1 and translation.text[-1] in ".。" and not _CLAUSE_PUNCTUATION.match(source[-1]):
        return translation.copy_with_edits([(length - 1, length, "")])
    return translation


def _project_symbol(
    line: str, span: Span, neighbors: tuple[Span, Span], projector: Projector
) -> int:
    """Return the word index at which to insert a symbol. An affix such as ™ moves with its word."""
    previous_span, next_span = neighbors
    is_suffix = previous_span[1] == span[0]
    is_prefix = next_span[0] == span[1] and line[span[1]].isalnum()
    if is_suffix != is_prefix and not _CLAUSE_PUNCTUATION.match(line, span[0]):
        word_range = projector.project_span(previous_span if is_suffix else next_span)
        if word_range:
            return word_range[is_suffix]
    return projector.project_position(span[0])


def _build_insertion(
    line: str, span: Span, text: str, words: Sequence[AlignedWord], word_index: int
) -> TextEdit:
    """Return the edit that inserts a symbol before `words[word_index]`, spaced as in `line`."""
    symbol = line[slice(*span)]
    has_space_before = line[span[0] - 1].isspace()
    precedes_word = line[span[1]].isalnum()
    if word_index == 0:
        return 0, 0, symbol + " " * (not precedes_word)
    gap_start = words[word_index - 1].target_span[1]
    gap_end = words[word_index].target_span[0] if word_index < len(words) else len(text)
    if precedes_word:
        return gap_start, gap_end, " " * has_space_before + symbol
    has_space_after = line[span[1]].isspace() and text[gap_start : gap_start + 1].isalnum()
    return gap_start, gap_start, " " * has_space_before + symbol + " " * has_space_after

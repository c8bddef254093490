"""Splitting of a line into sentences, and of long sentences (Crego et al., 2016, section 7)."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import regex
import sentencex

from nmtflow.config.names import get_base_language
from nmtflow.text.aligned_text import Span, trim_span
from nmtflow.text.locale_data import find_sentence_breaks, has_ordinal_period

MIN_ABBREVIATION_COUNT = 3
MAX_ABBREVIATION_LENGTH = 6
_CONTEXT_LENGTH = 30
# The semicolon is the Greek question mark.
_TERMINATOR = regex.compile(r"[\p{Sentence_Terminal};]")
_WHITESPACE = re.compile(r"[^\S ]")
_LETTER = regex.compile(r"\p{L}")
_AMBIGUOUS_END = regex.compile(r"[.!?。！？][^\p{L}\p{N}]*$")
_WORD_BEFORE_PERIOD = regex.compile(r"(?<![\w'’°-]|\d[.,:])(\w+)\.$|(?<=\.-)(\d+)\.$")
_NEXT_WORD = regex.compile(r"\s*+(?:(?<sign>\p{Sc}(?!\d)|[\p{Pf}\p{Pe}]\s)|\W{0,3}+(?<word>\w*))")
# Informal text does not capitalize its sentences. A short word may be an unknown abbreviation.
_END_BEFORE_LOWERCASE = regex.compile(r"(?:[!?]|\p{L}{5}\.)$")
# A Japanese particle continues the sentence after a quotation.
_QUOTATION_AND_PARTICLE = regex.compile(r"[」』）]\p{Hiragana}")
_SPLIT_COSTS = [
    (regex.compile(r"[.!?;:؛؟]\s+|[。！？；：]|\s[–—-]\s"), 0.0),
    (regex.compile(r"[,،]\s+|[，、]"), 0.1),
    (regex.compile(r"\s+"), 0.45),
    (regex.compile(r"(?<=\D)(?=\X)"), 1.0),
    (regex.compile(r"(?=.)"), 2.0),
]
# Tabs and line separators are preserved, so the text on each side is translated separately.
_TEXT_BLOCK = re.compile(r"[^\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")


class SentenceLexicon(NamedTuple):
    """Lowercased words of a training corpus that show whether a period ends a sentence."""

    abbreviations: Collection[str] = ()
    function_words: Collection[str] = ()
    """Frequent words that are capitalized only at the start of a sentence."""


def learn_abbreviations(
    chunk_counts: Counter[str], final_chunk_counts: Counter[str]
) -> frozenset[str]:
    """Return the short words that have a period inside lines, and seldom occur without it."""
    return frozenset(
        chunk[:-1].lower()
        for chunk, count in chunk_counts.items()
        if count >= MIN_ABBREVIATION_COUNT
        and chunk.endswith(".")
        and len(chunk) <= MAX_ABBREVIATION_LENGTH + 1
        and chunk[:-1].isalpha()
        and count - final_chunk_counts[chunk]
        >= max(MIN_ABBREVIATION_COUNT, 2 * (final_chunk_counts[chunk] + chunk_counts[chunk[:-1]]))
    )


def iter_sentence_spans(
    line: str,
    language: str,
    split_sentences: bool = True,
    lexicon: SentenceLexicon | None = None,
) -> Iterator[Span]:
    """Yield the span of each sentence in `line`, excluding surrounding whitespace."""
    for block in _TEXT_BLOCK.finditer(line):
        start, end = block.span()
        terminator = split_sentences and _TERMINATOR.search(block[0])
        if terminator and _LETTER.search(block[0], terminator.end()):
            for offset in _iter_sentence_ends(block[0], language, lexicon or SentenceLexicon()):
                yield trim_span(line, (start, block.start() + offset))
                start = block.start() + offset
        yield trim_span(line, (start, end))


def _iter_sentence_ends(text: str, language: str, lexicon: SentenceLexicon) -> Iterator[int]:
    """Yield the end offsets of all sentences but the last.

    Unicode's rules find the boundaries after the terminators of every script. They know no
    abbreviations or quotations, so sentencex decides at ambiguous punctuation.
    """
    # sentencex 1.0.32 panics on an initial next to a multibyte space.
    text = _WHITESPACE.sub(" ", text)
    confirmed_ends, offset = set(), 0
    for sentence in sentencex.segment(get_base_language(language), text):
        offset = max(text.find(sentence.strip(), offset), offset) + len(sentence.strip())
        confirmed_ends.add(offset)
    breaks = find_sentence_breaks(language, text)
    ends = {trim_span(text, span)[1] for span in zip([0, *breaks], breaks, strict=False)}
    text_end = len(text.rstrip())
    for end in sorted(ends | confirmed_ends):
        context = text[max(0, end - _CONTEXT_LENGTH) : end]
        if not 0 < end < text_end or _QUOTATION_AND_PARTICLE.match(text, end - 1):
            continue
        if not _AMBIGUOUS_END.search(context):
            if end in ends:
                yield end
        # "example.org/a?b" has no boundary.
        elif end in confirmed_ends and (text[end].isspace() or not text[end - 1].isascii()):
            following = _NEXT_WORD.match(text, end)
            assert following
            next_word = following["word"] or ""
            if not (
                following["sign"]
                or (next_word.islower() and not _END_BEFORE_LOWERCASE.search(context))
                or _is_abbreviated(context, next_word, language, lexicon)
            ):
                yield end


def _is_abbreviated(context: str, next_word: str, language: str, lexicon: SentenceLexicon) -> bool:
    """Return whether `context` ends with an abbreviation, an initial or an ordinal number."""
    match = _WORD_BEFORE_PERIOD.search(context)
    if not match or (next_word.istitle() and next_word.lower() in lexicon.function_words):
        return False
    word = match[1] or match[2]
    if word.isdigit() or (len(word) > 1 and not word.strip("IVX")):
        return len(word) <= 3 + (not word.isdigit()) and has_ordinal_period(language)
    is_initial = len(word) == 1 and word.lower() != word.upper()
    precedes_number = len(word) <= 3 and next_word.isdigit()
    return is_initial or precedes_number or word.lower() in lexicon.abbreviations


def find_split_position(text: str, protected_spans: list[Span]) -> int:
    """Return the offset of the strongest punctuation near the middle, outside `protected_spans`."""
    protected_positions = {
        position for start, end in protected_spans for position in range(start + 1, end)
    }
    candidates = []
    for pattern, cost in _SPLIT_COSTS:
        positions = [match.end() for match in pattern.finditer(text) if 0 < match.end() < len(text)]
        candidates += [
            (
                cost + abs(position / len(text) - 0.5) + 10 * (position in protected_positions),
                position,
            )
            for position in positions
        ]
        if candidates and min(candidates)[0] <= cost + 0.1:
            break
    return min(candidates)[1]

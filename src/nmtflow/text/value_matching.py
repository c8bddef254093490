"""Protection of values for a model that knows no placeholders.

The model reads a stand-in for each value, and the stand-in is then located in its output.
"""

from collections.abc import Iterator, Mapping
from itertools import count

import regex

from nmtflow.text.aligned_text import Span
from nmtflow.text.entities.locales import LEFT_BOUNDARY, RIGHT_BOUNDARY
from nmtflow.text.placeholders import TERM_TYPE
from nmtflow.text.processor import ProtectedValue, TextProcessor

MAX_NATURAL_LENGTH = 40
"""A longer value is always replaced by a surrogate, since a model seldom copies it exactly."""
_VERBATIM_TYPES = ("url", "email", "code", "copied")
_ENDS_WITH_LETTER = regex.compile(rf"(?<!{LEFT_BOUNDARY})(?<!\d)")
_STARTS_WITH_LETTER = regex.compile(rf"(?!{RIGHT_BOUNDARY})(?!\d)")
_ENDS_WITH_NUMBER, _STARTS_WITH_NUMBER = regex.compile(r"(?<=\d[.,]?)"), regex.compile(r"[.,]?\d")
_WORD_WITH_DIGIT = regex.compile(r"(?<![\p{LC}\d])\p{LC}*+\d(?:[\p{LC}\d]|[.,-](?=\d))*+")


def list_stand_ins(
    values: Mapping[str, ProtectedValue], sentence: str, characters: frozenset[str]
) -> dict[str, list[str]]:
    """Return the stand-ins to try for each placeholder in `sentence`, the most natural first.

    A term starts as its translation, and another value as its source text. The last stand-in is a
    short surrogate that models copy.
    """
    used_text = " ".join([sentence, *(value.source_text for value in values.values())])
    numbers = (number for number in map(str, count(17)) if number not in used_text)
    stand_ins = {}
    for placeholder, value in values.items():
        is_term = value.entity.entity_type == TERM_TYPE
        text = " ".join((value.target_text if is_term else value.source_text).split())
        is_readable = 0 < len(text) <= MAX_NATURAL_LENGTH and characters.issuperset(text)
        is_numeric = not is_term and value.entity.entity_type not in _VERBATIM_TYPES
        surrogate = next(numbers) if is_numeric else f"X{next(numbers)}"
        stand_ins[placeholder] = [text, surrogate] if is_readable else [surrogate]
    return stand_ins


def locate_values(
    text_processor: TextProcessor,
    values: Mapping[str, ProtectedValue],
    surrogates: Mapping[str, str],
    translation: str,
) -> list[tuple[Span, str]]:
    """Return the sorted, disjoint spans of `translation` that stand for a placeholder.

    A value is found as its source text, as its target text, or in any other target-language format.
    Every occurrence of one of the `surrogates` is returned, so that none remains in the text.
    """
    if not values:
        return []
    candidates = [
        (span, placeholder)
        for placeholder, value in values.items()
        for text in _list_expected_texts(value, surrogates.get(placeholder))
        for span in _iter_occurrences(text, translation, value.entity.entity_type == TERM_TYPE)
    ]
    candidates += [
        ((entity.start, entity.end), placeholder)
        for entity in text_processor.recognizer.find_target_candidates([], translation)
        for placeholder, value in values.items()
        if placeholder not in surrogates
        and value.is_exact_span
        and entity.value == value.entity.value
    ]
    matches: list[tuple[Span, str]] = []
    for span, placeholder in sorted(
        candidates, key=lambda item: (item[0][0] - item[0][1], item[0])
    ):
        is_needed = placeholder in surrogates or all(
            placeholder != matched for _, matched in matches
        )
        if is_needed and not _overlaps_any(span, matches):
            matches.append((span, placeholder))
    return sorted(matches)


def match_corrupted_values(
    missing: list[str], matches: list[tuple[Span, str]], source: str, translation: str
) -> list[tuple[Span, str]]:
    """Add to `matches` the numbers and codes that are not in `source`, as `missing` placeholders.

    Otherwise a value that the model miscopied would remain next to the right one.
    """
    source_words = set(_WORD_WITH_DIGIT.findall(source))
    spans = (
        match.span()
        for match in _WORD_WITH_DIGIT.finditer(translation)
        if match[0] not in source_words and not _overlaps_any(match.span(), matches)
    )
    return sorted([*matches, *zip(spans, missing, strict=False)])


def _list_expected_texts(value: ProtectedValue, surrogate: str | None) -> list[str]:
    if surrogate:
        return [surrogate]
    is_term = value.entity.entity_type == TERM_TYPE
    return [value.target_text] if is_term else [value.target_text, value.source_text]


def _overlaps_any(span: Span, matches: list[tuple[Span, str]]) -> bool:
    return any(start < span[1] and span[0] < end for (start, end), _ in matches)


def _iter_occurrences(text: str, line: str, ignore_case: bool) -> Iterator[Span]:
    """Yield the spans of `text` in `line` that are not a part of a longer word or number."""
    text = " ".join(text.split())
    if ignore_case and len(text.lower() + line.lower()) == len(text + line):
        text, line = text.lower(), line.lower()
    start = line.find(text) if text else -1
    while start >= 0:
        end = start + len(text)
        # A number may have a suffix, as in 3e, but X17 does not contain the number 17.
        extends_left = text[0].isalnum() and (
            _ENDS_WITH_LETTER.match(line, start)
            or (text[0].isdigit() and _ENDS_WITH_NUMBER.match(line, start))
        )
        extends_right = (
            _STARTS_WITH_NUMBER.match(line, end)
            if text[-1].isdigit()
            else text[-1].isalpha() and _STARTS_WITH_LETTER.match(line, end)
        )
        if not (extends_left or extends_right):
            yield start, end
        start = line.find(text, start + 1)

"""Distinguishes a decimal number from a label with a period: a version, a section or a time."""

from functools import cached_property

import regex
from babel import Locale

from nmtflow.text.aligned_text import Span
from nmtflow.text.entities import lexicon

CONTEXT_LENGTH = 40
"""The number of characters on each side of a number that can make it a label."""
_VERSION_WORD = r"vers[iã]\w{1,5}|releases?|updat\w+|(?:up|down)grad\w+|firmware|beta|build|patch"
_VERSION_CONTEXT = regex.compile(rf"\b(?i:{_VERSION_WORD})\b|版|バージョン|버전|نسخه|إصدار")
_LABEL_PREFIX = regex.compile(
    r"""(?rx)
    (?: \b(?i: v|ver|vers[iã]\w{1,5}|sec|section|chapter|article|art|paragraph|para|point|item
             | figure|fig|table|annex|clause|rule|step|no|nr|n°|abschnitt|kapitel|ziffer|chapitre
             | sección|capítulo|sezione|capitolo|hoofdstuk|paragraaf|seção )s?[.:]?
      | [§\#第图表図제] | 版本 | バージョン | 버전 ) \s?"""
)
_PREVIOUS_WORD = regex.compile(r"(?r)(\p{Latin}[\p{Latin}+#]*)[\s<>=~^@_-]{0,4}")
_NEXT_WORD = regex.compile(r"\s(\p{L}+)")
# The English words before a decimal number. Any other word may be a product name: numpy 1.26.
_QUANTITY_PREFIX = regex.compile(
    r"""(?x) \p{Ll}+(?:ed|ing) | \p{Ll} | (?i: a|an|the|of|to|by|at|in|on|for|from|with|and|or|but
    | than|is|are|was|were|be|been|has|have|had|about|around|approximately|roughly|nearly|almost
    | only|just|some|over|under|above|below|between|least|most|up|down|plus|minus|every|another
    | mean|median|average|range|rate|ratio|score|magnitude|total|costs?|rose|fell|grew|lost )"""
)
_QUANTITY_SUFFIXES = {"times", "per", "dollars", "euros", "metres", "kilometres", "litres"}
_DOTTED_NUMBER = regex.compile(r"\d\.\d")
_THREE_DIGIT_GROUP = regex.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?!\d)")
_CLOCK_TIME = regex.compile(r"(?<![\d.])[12]?[1-9]\.[0-5][05](?!\d)|^[12]0\.[0-5][05]$")
_ENUMERATION_GAP = regex.compile(r"[,;]?\s(?:[\p{L}–-]{1,7}\s)?|\p{L}|、")


class LabelClassifier:
    def __init__(self, locale: Locale) -> None:
        self.locale = locale

    def is_label(self, line: str, span: Span, previous_label_end: int | None) -> bool:
        """Return whether the number at `span`, which has no unit or scale, must be copied."""
        start, end = span
        text = line[start:end]
        if "," in text or not _DOTTED_NUMBER.search(text):
            return False
        before = line[max(0, start - CONTEXT_LENGTH) : start]
        after = line[end : end + CONTEXT_LENGTH]
        if _LABEL_PREFIX.match(before):
            return True
        # If 1.250 were copied, a language with the other decimal symbol would misread it.
        if _THREE_DIGIT_GROUP.search(text):
            return False
        if previous_label_end and _ENUMERATION_GAP.fullmatch(line, previous_label_end, start):
            return True
        next_word = match[1] if (match := _NEXT_WORD.match(after)) else ""
        if next_word in self._unit_words:
            return False
        previous_word = _PREVIOUS_WORD.match(before)
        return bool(
            (previous_word and not _QUANTITY_PREFIX.fullmatch(previous_word[1]))
            or (not start and next_word.istitle())
            or _CLOCK_TIME.match(text)
            or _VERSION_CONTEXT.search(f"{before} {after}")
        )

    @cached_property
    def _unit_words(self) -> frozenset[str]:
        return lexicon.list_unit_words(self.locale) | _QUANTITY_SUFFIXES

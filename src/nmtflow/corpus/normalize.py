"""Text normalization. Training and translation apply the same NORMALIZATION_STEPS."""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from html.entities import html5
from typing import NamedTuple

import regex

from nmtflow.config.names import get_base_language
from nmtflow.corpus.annotations import CHARACTER_REFERENCE_PATTERN

TERMINAL_COLOR_PATTERN = re.compile("\x1b\\[[0-9;]*m")
_CONTROL_PATTERN = re.compile(f"{TERMINAL_COLOR_PATTERN.pattern}|[\x00-\x1f\x7f-\x9f]")
# Joiners (U+200C, U+200D) are retained: they are significant in Persian and in emoji.
_INVISIBLE_PATTERN = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_TYPOGRAPHIC_SPACE = "[\xa0\u2000-\u200a\u202f\u205f]"
# A space is retained as a digit group separator, and next to punctuation as in French.
_WORD_SPACE_PATTERN = re.compile(rf"{_TYPOGRAPHIC_SPACE}(?<![«‹].)(?![?!:;»›%])(?!(?<=\d.)\d)")
_MOJIBAKE_PATTERN = re.compile("[\xc2-\xef][\x80-\xbf\u0152-\u0192\u02c6\u02dc\u2013-\u2122]")
_WHITESPACE_PATTERN = re.compile(r"\s{2,}|[\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


class NormalizationStep(NamedTuple):
    normalize: Callable[[str], str]
    unit_pattern: re.Pattern[str] | regex.Pattern[str]
    """Matches substrings that can be normalized independently, which gives the changed offsets."""


def _fix_mojibake(text: str) -> str:
    if not _MOJIBAKE_PATTERN.search(text):
        return text
    from ftfy import fix_encoding

    return fix_encoding(text)


NORMALIZATION_STEPS = [
    NormalizationStep(_fix_mojibake, re.compile("[^ \t\n\r\x1e]+")),
    NormalizationStep(partial(_INVISIBLE_PATTERN.sub, ""), _INVISIBLE_PATTERN),
    NormalizationStep(partial(unicodedata.normalize, "NFC"), regex.compile(r"\X")),
    NormalizationStep(partial(_WORD_SPACE_PATTERN.sub, " "), _WORD_SPACE_PATTERN),
]
"""No step changes ASCII text."""


def normalize_text(text: str) -> str:
    """Normalize a corpus line: apply NORMALIZATION_STEPS, and remove what is not text.

    Translation retains character references, control characters and whitespace for its output, and
    excludes them from the model's input.
    """
    original_text = text
    while (
        "&" in text
        and (decoded := CHARACTER_REFERENCE_PATTERN.sub(_decode_character_reference, text)) != text
    ):
        text = decoded
    if not is_normalized(text):
        for step in NORMALIZATION_STEPS:
            text = step.normalize(text)
    if text is not original_text or not original_text.isprintable():
        text = _WHITESPACE_PATTERN.sub(
            " ", _CONTROL_PATTERN.sub("", _WHITESPACE_PATTERN.sub(" ", text))
        )
    return text.strip()


def is_normalized(text: str) -> bool:
    """Return True only if no step of NORMALIZATION_STEPS can change `text`."""
    return text.isascii() or (
        text.isprintable()
        and unicodedata.is_normalized("NFC", text)
        and not _MOJIBAKE_PATTERN.search(text)
    )


@cache
def get_moses_punctuation_normalizer(language: str) -> Callable[[str], str]:
    from sacremoses import MosesPunctNormalizer

    normalize: Callable[[str], str] = MosesPunctNormalizer(get_base_language(language)).normalize
    return normalize


def _decode_character_reference(match: re.Match[str]) -> str:
    is_valid_reference = match[0][1] == "#" or match[0][1:] in html5
    return html.unescape(match[0]) if is_valid_reference else match[0]

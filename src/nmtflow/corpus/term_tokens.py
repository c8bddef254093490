"""The tokens by which dictionary terms are compared with each other and with text."""

import re
import unicodedata

import regex

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Line_Break=Complex_Context}"
_WORD_CHARACTER = rf"[\w--[{_UNSPACED_SCRIPTS}]]"
_INVISIBLE = r"[\p{Default_Ignorable_Code_Point}--\u200b]"
_TOKEN_PATTERN = regex.compile(
    rf"(?V1){_WORD_CHARACTER}+(?:{_INVISIBLE}+{_WORD_CHARACTER}+)*"
    r"|(?![\s\p{Default_Ignorable_Code_Point}])\X"
)
"""Matches a word, or else one grapheme, such as a punctuation mark or a Chinese character."""
_ASCII_TOKEN_PATTERN = re.compile(r"\w+|\S", re.ASCII)
"""The equivalent for ASCII text, using `re`, which is much faster than `regex`."""
_INVISIBLE_PATTERN = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_ASCII_PUNCTUATION = str.maketrans("’‘ʼ\u2010\u2012\u2013“”", "'''---\"\"")


def _normalize_token(token: str) -> str:
    """Apply NFKC, remove invisible characters, and unify hyphens and quotes. Case is retained."""
    if token.isascii():
        return token
    normalized = unicodedata.normalize("NFKC", _INVISIBLE_PATTERN.sub("", token))
    return normalized.translate(_ASCII_PUNCTUATION)


def split_term(text: str) -> tuple[str, ...]:
    """Return the normalized tokens of `text`."""
    if text.isascii():
        return tuple(_ASCII_TOKEN_PATTERN.findall(text))
    return tuple(map(_normalize_token, _TOKEN_PATTERN.findall(text)))


def find_token_spans(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) offsets in `text` of the tokens that `split_term` returns."""
    pattern = _ASCII_TOKEN_PATTERN if text.isascii() else _TOKEN_PATTERN
    return [match.span() for match in pattern.finditer(text)]

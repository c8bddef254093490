"""Reserved characters of the token format, and their escaping in input text."""

import regex

from nmtflow.text.word_cache import WordCache

JOINER = "￭"
"""Marks the side of a token on which the text has no space."""
SPECIAL_OPEN, SPECIAL_CLOSE = "⦅", "⦆"
"""The delimiters of special tokens: placeholders, case marks and control tokens."""
ESCAPE = "␛"

# SentencePiece reserves ▁ and ▅. Control characters and spaces other than U+0020 would split or end
# a line.
_RESERVED_CLASS = (
    rf"[{JOINER}{SPECIAL_OPEN}{SPECIAL_CLOSE}{ESCAPE}▁▅\p{{Cc}}\p{{Zl}}\p{{Zp}}\p{{Zs}}]"
)
_RESERVED = regex.compile(_RESERVED_CLASS)
_ESCAPE_SEQUENCE = regex.compile(rf"{ESCAPE}([0-9a-f]{{0,4}})")


def escape_reserved(text: str) -> str:
    return _RESERVED.sub(lambda match: f"{ESCAPE}{ord(match[0]):04x}", text)


def unescape_reserved(text: str) -> str:
    if ESCAPE not in text:
        return text
    return _ESCAPE_SEQUENCE.sub(_decode_escape_sequence, text)


def _decode_escape_sequence(match: regex.Match[str]) -> str:
    """Return the escaped character, or "" if a model produced an invalid escape sequence."""
    character = chr(int(match[1], 16)) if len(match[1]) == 4 else ""
    return character if _RESERVED.match(character) else ""


def format_special_token(name: str) -> str:
    return f"{SPECIAL_OPEN}{name}{SPECIAL_CLOSE}"


def is_special_token(token: str) -> bool:
    return token.startswith(SPECIAL_OPEN)


get_surface_form = WordCache[str, str](
    lambda token: unescape_reserved(token.replace(JOINER, ""))
).__getitem__
"""Return a token's surface form. All joiners are removed, since a model can output inner ones."""

"""Separation of a restored value from the model's output, which must not change its reading."""

import re

import regex

from nmtflow.config.names import get_base_language
from nmtflow.text.aligned_text import ENTITY_CONFIDENCE, AlignedText, TextEdit

# Each pattern matches "left\nright" at the boundary between two output tokens.
_MERGES_WITHOUT_SPACE = regex.compile(
    r"\d[.,]?\n\d|[\p{Latin}\d]\n\p{Lu}|\p{Latin}\n[\p{Latin}\d]|(?<!\S)[-−–+]\n[\d\p{Sc}]"
)
_ADDRESS = regex.compile(r"[@_]|://|\w\.\p{L}|\p{L}-?\d")
_GROUP_SPACE = regex.compile(r"(?<=(?<![\d.,])\d{1,3}(?:[.,]\d{3}){0,6})\s(?=\d{3}(?!\d))")
_may_have_group_space = re.compile(r"\d\s\d").search
_FRENCH_ELISION = regex.compile(r"(?ri)(?<!\w)((?:de |à )?l|[cdjmnst]|(?:lors|puis)?qu)['’]")
_FRENCH_CONTRACTIONS = {"de l": "du", "à l": "au"}
_FRENCH_VOWEL = regex.compile(r"(?i)[aeiouyhàâæéèêëîïôœùû]")


def select_separator(
    text: str, left_value: str | None, token_text: str, right_value: str | None, is_joined: bool
) -> str:
    """Return the string to put between `text` and `token_text`.

    `left_value` and `right_value` are the placeholder values at the boundary, if any. `is_joined`
    is whether the model wrote the two tokens without a space.
    """
    if not (left_value or right_value):
        return "" if is_joined else " "
    boundary = f"{text[-2:]}\n{token_text[0]}"
    extends_address = (
        left_value
        and token_text[0].isascii()
        and token_text[0].isalnum()
        and _ADDRESS.search(left_value)
    )
    return " " if not is_joined or extends_address or _MERGES_WITHOUT_SPACE.search(boundary) else ""


def expand_elision(text: str, value: str, language: str) -> list[TextEdit]:
    """Return the edit that expands a final French elision of `text`, if `value` forbids it.

    The model chose the elision without seeing the first letter of `value`.
    """
    if not text.endswith(("'", "’")) or get_base_language(language) != "fr":
        return []
    match = _FRENCH_ELISION.match(text)
    if not match or _FRENCH_VOWEL.match(value):
        return []
    word = _FRENCH_CONTRACTIONS.get(match[1].lower())
    if not word:
        return [(len(text) - 1, len(text), "e ")]
    return [(*match.span(), f"{word.capitalize() if match[1][0].isupper() else word} ")]


def separate_digit_groups(translation: AlignedText) -> AlignedText:
    """Insert a comma where a value and adjacent digits would be read as one number: 100 900."""
    if not _may_have_group_space(translation.text):
        return translation
    boundary_offsets = {
        offset
        for word in translation.words
        if word.confidence == ENTITY_CONFIDENCE
        for offset in (word.target_span[0] - 1, word.target_span[1])
    }
    return translation.copy_with_edits(
        [
            (*match.span(), ", ")
            for match in _GROUP_SPACE.finditer(translation.text)
            if match.start() in boundary_offsets
        ]
    )

"""Inline tags, character references, URLs and word features in a line of text."""

import re

FEATURE_SEPARATOR = "￨"
_TAG_NAME = r"[A-Za-z][\w:.-]*"
_TAG_END = r"""(?:\s+[\w:.-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?)*\s*(/?)>"""
TAG_PATTERN = re.compile(f"<(/?)({_TAG_NAME}){_TAG_END}")
MESSAGE_TAG_PATTERN = re.compile(rf"<(/?)({_TAG_NAME}|\d\d?(?=/?>)){_TAG_END}")
"""Also matches the numbered tags of i18next and Lingui messages: <0>text</0>."""
# The semicolon is required: html.unescape alone would decode the "&copy" in "?a=1&copy=2".
CHARACTER_REFERENCE_PATTERN = re.compile(
    r"&(?:[a-zA-Z][a-zA-Z0-9]{1,30}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});"
)
URL_PATTERN = re.compile(
    r"""(?:(?:https?|ftp)://|\bwww\.)"""
    r"""(?:[^\s<>"()\[\]«»“”„\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]|\([^\s<>()]*\))+"""
    r"""(?<![.,;:!?'’،؟])""",
    re.IGNORECASE,
)
_FEATURES_PATTERN = re.compile(f"{FEATURE_SEPARATOR}[^ ]*")


def strip_features(line: str) -> str:
    return _FEATURES_PATTERN.sub("", line) if FEATURE_SEPARATOR in line else line


def strip_annotations(line: str) -> str:
    """Return `line` without word features and inline tags."""
    line = strip_features(line)
    return TAG_PATTERN.sub("", line) if "<" in line else line


def split_features(line: str, feature_count: int) -> tuple[str, list[tuple[str, ...]]]:
    """Return the text of `line` and, for each character, the features of the word containing it."""
    if not feature_count:
        return line, []
    words, features = [], []
    for annotated_word in line.split(" "):
        word, *values = annotated_word.split(FEATURE_SEPARATOR)
        words.append(word)
        features += [tuple([*values, *[""] * feature_count][:feature_count])] * (len(word) + 1)
    return " ".join(words), features

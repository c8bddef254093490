"""Rule-based filters that evaluate each sentence pair independently."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

import regex
from babel.core import get_global
from babel.localedata import exists

from nmtflow.config.data import CleaningConfig
from nmtflow.config.names import get_base_language, parse_language_tag
from nmtflow.corpus.annotations import TAG_PATTERN, URL_PATTERN, strip_annotations
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.lengths import RatioLimit, estimate_length_ratio, measure_lengths

_NUMBER_PATTERN = re.compile(r"\d+")
_NON_LATIN_PATTERN = re.compile("[\u0370-\u1dff\u2e80-\uffff]")
_LETTER_PATTERN = regex.compile(r"\p{L}")
_UNICODE_SCRIPTS = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hani Hira Kana", "Kore": "Hang Hani"}
_ALTERNATIVE_SCRIPTS = ("Latn", "Cyrl", "Arab", "Deva", "Mong", "Adlm")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
_NON_ASCII_PUNCTUATION = re.compile(
    "[\x80-\xbf\u060c\u061b\u061f\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20]"
)


def normalize_for_dedup(text: str) -> bytes:
    """Return `text` as UTF-8 with case, whitespace and punctuation removed."""
    if not text.isascii():
        text = _NON_ASCII_PUNCTUATION.sub("", text).casefold()
    return text.encode().lower().translate(None, _ASCII_PUNCTUATION)


class PairFilter:
    def __init__(
        self,
        settings: CleaningConfig,
        source_language: str,
        target_language: str,
        sample: Iterable[TranslationUnit] = (),
    ) -> None:
        """`sample` holds pairs of the corpus, on whose length ratio `max_ratio` is calibrated."""
        self._settings = settings
        self._ratio_limit = (
            RatioLimit(settings.max_ratio, estimate_length_ratio(sample))
            if settings.max_ratio
            else None
        )
        self._scripts = (
            _build_script_pattern(source_language),
            _build_script_pattern(target_language),
        )

    def get_drop_reason(self, source: str, target: str) -> str:
        """Return the name of the first filter that rejects the pair, or "" if it passes all."""
        settings = self._settings
        if (
            settings.markup
            and ("<" in source or "<" in target)
            and _extract_tags(source) != _extract_tags(target)
        ):
            return "markup"
        source, target = strip_annotations(source), strip_annotations(target)
        if not source.strip() or not target.strip():
            return "empty"
        source_length, source_word_length = measure_lengths(source)
        target_length, target_word_length = measure_lengths(target)
        if not (
            settings.min_length <= source_length <= settings.max_length
            and settings.min_length <= target_length <= settings.max_length
        ):
            return "length"
        if self._ratio_limit and self._ratio_limit.is_exceeded(source_length, target_length):
            return "ratio"
        url_counts = _count_urls(source), _count_urls(target)
        if url_counts[0] or url_counts[1]:
            if settings.urls and url_counts[0] != url_counts[1]:
                return "urls"
            source, target = URL_PATTERN.sub("", source), URL_PATTERN.sub("", target)
            source_word_length = measure_lengths(source)[1]
            target_word_length = measure_lengths(target)[1]
        if (
            settings.max_word_length
            and max(source_word_length, target_word_length) > settings.max_word_length
        ):
            return "long word"
        if settings.copies and abs(source_length - target_length) < 3 and _is_copy(source, target):
            return "copy"
        for text, script in zip((source, target), self._scripts, strict=True):
            if (
                script
                and settings.min_script_share
                and _compute_script_fraction(text, script) < settings.min_script_share
            ):
                return "script"
        return "numbers" if settings.numbers and _has_number_mismatch(source, target) else ""


def _extract_tags(text: str) -> list[tuple[str, ...]]:
    return sorted((closing, name.lower()) for closing, name, _ in TAG_PATTERN.findall(text))


def _count_urls(text: str) -> int:
    """Count the URLs in `text`. Only counts are compared, since addresses may be localized."""
    return len(URL_PATTERN.findall(text)) if "://" in text or "www." in text else 0


def _is_copy(source: str, target: str) -> bool:
    is_same_text = abs(len(source) - len(target)) < 10 and normalize_for_dedup(
        source
    ) == normalize_for_dedup(target)
    return is_same_text and sum(word[0].isalpha() for word in source.split()) >= 3


def _has_number_mismatch(source: str, target: str) -> bool:
    if not _NUMBER_PATTERN.search(source) or not _NUMBER_PATTERN.search(target):
        return False
    source_numbers, target_numbers = _extract_numbers(source), _extract_numbers(target)
    # Accept substrings (1.4 billion is 14억) and 12-hour shifts (3 pm is 15 h).
    shifted_hours = {
        str((int(number) + 12) % 24).strip("0")
        for number in source_numbers
        if len(number) < 3 and number
    }
    return not any(
        source_number in target_number or target_number in source_number
        for source_number in source_numbers
        for target_number in target_numbers
    ) and shifted_hours.isdisjoint(target_numbers)


def _extract_numbers(text: str) -> set[str]:
    digit_runs = (
        "".join(str(unicodedata.digit(char)) for char in digits)
        for digits in _NUMBER_PATTERN.findall(text)
    )
    return {digits.strip("0") or "0" for digits in digit_runs}


@cache
def _build_script_pattern(language: str) -> tuple[regex.Pattern[str], bool] | None:
    """Return a pattern for the letters of the scripts of `language`, and whether one is Latin."""
    scripts = [
        name
        for script in _list_scripts(language)
        for name in _UNICODE_SCRIPTS.get(script, script).split()
    ]
    try:
        pattern = regex.compile("[" + "".join(rf"\p{{{name}}}" for name in scripts) + "]")
    except regex.error:
        # The language has no known script, or one that Unicode does not encode separately.
        return None
    return pattern, "Latn" in scripts


def _list_scripts(language: str) -> set[str]:
    """Return the script that the code `language` names, or else all that CLDR lists for it."""
    if (tag := parse_language_tag(language)) and tag.script:
        return {tag.script}
    base = get_base_language(language)
    likely_tag = get_global("likely_subtags").get(base)
    return {
        *([likely_tag.split("_")[1]] if likely_tag else []),
        *(script for script in _ALTERNATIVE_SCRIPTS if exists(f"{base}_{script}")),
    }


def _compute_script_fraction(text: str, script: tuple[regex.Pattern[str], bool]) -> float:
    """Return the weighted fraction of the letters of `text` that are in `script`."""
    script_pattern, includes_latin = script
    if includes_latin and (text.isascii() or not _NON_LATIN_PATTERN.search(text)):
        return 1.0
    letters = _LETTER_PATTERN.findall(text)
    # A syllabic or logographic character is equivalent to about three alphabetic letters.
    weights = [3 if letter > "\u2e80" else 1 for letter in letters]
    matched_weight = sum(
        weight
        for letter, weight in zip(letters, weights, strict=True)
        if script_pattern.match(letter)
    )
    return matched_weight / sum(weights) if letters else 1.0

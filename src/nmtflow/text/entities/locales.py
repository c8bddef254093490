"""Access to CLDR locale data."""

from functools import cache

from babel import Locale, UnknownLocaleError

from nmtflow.config.names import get_base_language

# Boundary assertions: an adjacent letter or digit means that the match is part of a longer token.
LEFT_BOUNDARY = r"(?<![\p{Latin}\p{Cyrillic}\p{Greek}\d_])"
RIGHT_BOUNDARY = r"(?![\p{Latin}\p{Cyrillic}\p{Greek}\d_])"
_RANGE_WORDS = {
    "en": "to|and|or|until|till|through", "de": "bis|und|oder", "fr": "à|et|ou",
    "es": "a|y|o|hasta", "it": "a|e|o|ai|e i", "nl": "tot|en|of|à", "pt": "a|e|ou|até",
    "ar": "إلى|أو|و", "fa": "تا|یا", "zh": "到|至|或", "ja": "から", "ko": "에서|내지",
}  # fmt: skip
_TO_PERSIAN_DIGITS = str.maketrans("0123456789", "۰۱۲۳۴۵۶۷۸۹")


@cache
def get_locale(language: str) -> Locale | None:
    for code in (language.replace("-", "_"), get_base_language(language)):
        try:
            return Locale.parse(code)
        except (UnknownLocaleError, ValueError):
            continue
    return None


def get_range_word_pattern(locale: Locale) -> str:
    """Return a pattern for the word, with its spaces, between the two numbers of a range."""
    return rf"\s?(?i:{_RANGE_WORDS.get(locale.language, '(?!)')})\s?"


def localize_digits(text: str, locale: Locale) -> str:
    """Convert the digits in `text` to Persian digits if `locale` uses them.

    Arabic is written with both digit sets; its CLDR default is Latin.
    """
    return (
        text.translate(_TO_PERSIAN_DIGITS) if locale.default_numbering_system == "arabext" else text
    )

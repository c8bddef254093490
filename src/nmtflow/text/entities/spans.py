"""Delimitation of numeric expressions: digits with everything that modifies their value.

The scanner is more permissive than the parsers. A span that no parser accepts whole is copied.
"""

import regex
from babel import Locale

from nmtflow.text.aligned_text import Span
from nmtflow.text.entities import lexicon
from nmtflow.text.entities.entity import build_alternation, iter_numeric_matches
from nmtflow.text.entities.locales import LEFT_BOUNDARY
from nmtflow.text.entities.times import get_day_period_pattern

SIGN = r"(?:[-–+－＋▲△]|\+/?-\s?|[−±]\s?)"
COMPARATOR = r"(?:[<>]=?|[≤≥≈~])\s?"
CONNECTOR = r"(?:[-‐‑‒–−~～〜/⁄+*^x]|\s?[×±]\s?)"
"""Joins the numbers of a range, a fraction, a product or a tolerance."""
IDEOGRAPH = r"[\p{Han}\p{Hangul}]"
_MAX_PREFIX_LENGTH = len("<= +/- USD -.")
_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD_END = rf"(?:(?<={IDEOGRAPH})|(?={_UNSPACED_LETTER}|\p{{Hangul}})|(?![\p{{L}}\p{{M}}\d]))"
_DIGITS = r"""
    (?: \d++(?:\s\d++(?!:\d)){2,}+        # a card or telephone number
      | \d{1,3}+(?:\s\d{3}(?!\d))++       # groups of thousands
      | \d++\s(?:\d/\d++|[¼-¾⅐-⅞])        # a mixed fraction
      | \d++ )
    (?: (?:[.,:'’٫٬·]|(?<=[０-９])[，．：]) \d++ (?:(?<=[.,]\d{3})\s\d{3}(?!\d))?+ )*+
    (?: (?<=['’]\d\d?)["”] | [.,][-–]{1,2}+(?![\w-]|\s\p{L}) )?+"""
# Grammatical endings of ordinals and decades, which the model translates.
_INFLECTIONS = {
    "en": "st|nd|rd|th|(?<=0)s",
    "de": "ern?|s?te[mnrs]?|mal",
    "fr": "es?|ers?|res?|nde?|[eè]me",
    "es": "[oa]s?|er|[drtvmn][oa]",
    "it": r"[oa]|°(?!\s?[CF]\b)",
    "nl": "e|de|ste",
    "pt": "[oa]s?",
}
# Words that begin with a scale character: kilogram, kilometer, percent, Chiba, piece.
_FALSE_SCALE_WORDS = "千[克米瓦卡伏赫葉]|百分|조각|만큼|만에|백신"
# After an ordinal, a scale character is a noun: 제5조 is Article 5.
_NOT_ORDINAL = r"(?<![第제]\s?\d{1,4}\s?)"
# After a space, a Hangul scale character begins another word unless it is followed by a counter.
_KOREAN_WORD = r"\p{Hangul}{3}|\p{Hangul}[^\W만억원명]"


class NumericGrammar:
    """The verbose patterns that the scanner and the quantity parser share, for one locale."""

    def __init__(self, locale: Locale) -> None:
        words = build_alternation(lexicon.get_scale_words(locale))
        self.scale_word = rf"(?!{_FALSE_SCALE_WORDS})(?i:{words}){_WORD_END}"
        self.scale_symbol = rf"(?i:{build_alternation(lexicon.get_scale_symbols(locale))})"
        codes = build_alternation(lexicon.list_currency_codes())
        self.currency = (
            r"(?:\$\s?(?:US|CA|AU)\b|(?:[A-Z]{1,3}(?=[$¥£]))?\p{Sc}"
            rf"|(?=[A-Z][A-Zs])(?:{codes})(?!\p{{Latin}})"
            rf"|[A-Z]{{1,2}}(?=\d[\d.,]{{0,9}}\s?{self.scale_word}))"  # R5 billion
        )
        symbols = build_alternation(lexicon.get_units_by_symbol(locale))
        durations = build_alternation(
            lexicon.get_unit_name(unit, locale) for unit in lexicon.DURATION_UNITS
        )
        year_marks = build_alternation(
            regex.findall(r"y\s'(\w)'\.", locale.date_formats["long"].pattern)
        )
        # A single letter is not a unit in l'an, t-shirt, m.p.h. or the Russian "2020 г.".
        self.unit_symbol = rf"""
            (?:{symbols}|{lexicon.INTERNATIONAL_UNIT}) (?![²³]) {_WORD_END} (?!['’]\p{{L}})
            (?!(?<=\s\p{{L}})[-.&]\p{{L}}|(?<=\d{{4}}\s(?:{year_marks}))\.)"""
        self.unit = rf"""
            (?: [\s-]?{self.unit_symbol}
                (?: [/·] (?: [\p{{Latin}}\p{{Cyrillic}}µμ]{{1,12}}+[²³23]?+(?!\d)
                           | (?:{symbols}|{durations}){_WORD_END} ) )*+
              | \s?[%％٪‰℃℉°] | [′″] )"""


class SpanScanner:
    def __init__(self, locale: Locale, grammar: NumericGrammar) -> None:
        inflections = _INFLECTIONS.get(locale.language, "(?!)")
        modifiers = "|".join(_list_modifier_patterns(locale, grammar))
        self._pattern = regex.compile(
            rf"""(?x)
            (?![a-z ])(?=\D{{0,{_MAX_PREFIX_LENGTH}}}+\d)  # rejects most offsets quickly
            (?: (?<![-=<>]){COMPARATOR} )?
            # A hyphen after a word is not a sign, and a spaced one only before degrees.
            (?: (?: (?<={_UNSPACED_LETTER}) | (?<![\w‐-―-]) | (?=[−±]) ) {SIGN}
              | (?<!\S)(?<!\d\s)[-–+]\s(?=[\d.,]{{1,6}}\s?°) )?
            (?: (?:{LEFT_BOUNDARY}|(?=\p{{Sc}})) (?<currency>{grammar.currency})\s?{SIGN}?
              | (?<![\w%])[%٪] )?
            (?: (?<![\w.)\]"”])\. )?                       # .5
            (?: {_DIGITS} | (?(currency)\({_DIGITS}\)|(?!)) )
            (?: (?!(?:{inflections})(?![\p{{Latin}}\d])) (?:{modifiers}) )*+"""
        )

    def find_spans(self, line: str) -> dict[Span, bool]:
        """Return each numeric expression's span, in text order, and whether it has a currency."""
        matches = iter_numeric_matches(self._pattern, line, _MAX_PREFIX_LENGTH)
        return {match.span(): bool(match["currency"]) for match in matches}


def _list_modifier_patterns(locale: Locale, grammar: NumericGrammar) -> list[str]:
    """Return a verbose pattern for each element that continues a numeric expression."""
    # In "2010 USD 5", the currency belongs to the second number if the locale prefixes it.
    next_amount = r"\s?\d" if "¤" in locale.currency_formats["standard"].prefix[0] else r"\d"
    currency = rf"(?<currency>{grammar.currency})"
    return [
        # 5 million, 1億2000万
        rf"""(?:[\s-](?!{_KOREAN_WORD}))? [多余餘]? {_NOT_ORDINAL} {grammar.scale_word}
             (?: (?<={IDEOGRAPH}) (?:(?<=\p{{Hangul}})\s)? {_DIGITS} )?""",
        # 5 M€
        rf"\s?{grammar.scale_symbol}(?=\s?{grammar.currency})",
        # $5m, but not "$5 T-shirt"
        rf"(?(currency)\s?{grammar.scale_symbol}{_WORD_END}(?!(?<=\s.)[-'’]\p{{L}})|(?!))",
        # 5 €, $5 USD
        rf"""(?: (?: [\s-](?=[A-Z]{{3}}) | (?(currency)(?!)|\s) )
                 (?!{grammar.currency}{next_amount}) )? {currency}""",
        rf"\s?{get_day_period_pattern(locale)}",
        grammar.unit,
        # $5/kg
        rf"/{grammar.unit_symbol}",
        # 5-10, $5-$10, 3.-5
        rf"\.?{CONNECTOR}{SIGN}?(?:{currency}\s?{SIGN}?)?\.?{_DIGITS}",
        # 5x and 2h30, but not the word in German "5fach"
        r"(?<=\d)(?!\p{Ll}{4,}+(?!\d))[A-Za-z]++(?!\p{Latin})",
        # 10⁻³, 1½, 65+
        r"[\p{No}⁺⁻]|\+(?!\w)",
        _DIGITS,
    ]

"""The scale words, unit symbols and currencies of a locale, from CLDR."""

from functools import cache

import regex
from babel import Locale
from babel.core import get_global

LOCALIZED_UNITS = """length-kilometer length-meter length-centimeter length-millimeter mass-kilogram
    mass-gram mass-milligram volume-liter volume-milliliter area-square-meter area-square-kilometer
    area-hectare speed-kilometer-per-hour temperature-celsius temperature-fahrenheit
    digital-gigabyte digital-megabyte digital-terabyte digital-kilobyte power-kilowatt
    power-megawatt energy-kilowatt-hour frequency-gigahertz frequency-megahertz""".split()
"""The CLDR units whose symbol is translated, as GB is to Go in French."""
DURATION_UNITS = [f"duration-{name}" for name in "second minute hour day week month year".split()]
"""The CLDR units whose name is translated after a slash, as in mg/day."""
INTERNATIONAL_UNIT = r"""(?:
    (?: [kMGTmµμn]?(?:Wh|Hz|Pa|Sv|Gy|Bq|eV|mol|Ω) | [kMGTmµμ](?:W|V|J|Ah) | [kMGT]i?(?:B|bps|bit|b)
      | [kKcdmµμn]?[mg] | [hcdmµμ]?[lL] | [mµμn]s | [kmµμ]A | [mµμn]M | [kMG]t | [KWVths]
      | hPa | mbar | mmHg | kDa | kcal | mcg | pg | IU | UI | dB | ppm | ppb | psi | rpm | dpi | px
      | fps | min | mph | kph | mpg | lbs? | oz | (?:sq\s)?ft | yd )
    (?:[²³]|(?<=m)[23])?
    | [°º]\s?[CF] )"""
"""A verbose pattern for the symbols that are the same in every language."""

# Spellings that CLDR does not list, with their powers of ten.
_EXTRA_SCALE_WORDS = {
    "en": {"hundred": 2, "lakh": 5, "crore": 7, "mn": 6, "mln": 6, "bn": 9, "bln": 9, "trn": 12},
    "de": {"tsd": 3, "tsd.": 3, "mill.": 6, "mia.": 9},
    "fr": {"mio": 6, "mds": 9, "mrd": 9},
    "pt": {"bilhão": 9, "bilhões": 9},
    "zh": {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8},
    "ja": {"百": 2, "千": 3},
    "ko": {"십": 1, "백": 2},
    "ar": {"مليونا": 6, "مليارا": 9, "مليارات": 9, "تريليون": 12},
}
_EXTRA_SCALE_SYMBOLS = {"en": {"mm": 6, "mil": 6, "tn": 12}}
_EXTRA_CURRENCIES = ["RMB", "Rs", "Rs."]
# ISO 4217 codes that are more often a word or an acronym: TOP 10, PHP 8.1, COP 21.
_AMBIGUOUS_CURRENCY_CODES = set(
    """ALL AMD BAM BOB BSD COP CRC CUP CVE DOP ERN GEL GIP IRR KPW MAD MOP NAD PEN PHP RON RSD SAR
    SDG SLE SOS SRD SSP TOP TRY""".split()
)
# Unit symbols that are a frequent word of the language.
_AMBIGUOUS_UNIT_SYMBOLS = {"ha": ("es", "it", "ca", "gl", "hu", "sv", "nb", "no")}
_MIN_SCALE_WORD_LENGTH = 3
_MAX_POWER = 12


@cache
def get_scale_patterns(locale: Locale, width: str = "long") -> dict[int, dict[str, str]]:
    """Return patterns such as "0 million", indexed [power of ten][plural category]."""
    patterns: dict[int, dict[str, str]] = {}
    for category, pattern_by_magnitude in locale.compact_decimal_formats[width].items():
        for magnitude, pattern in pattern_by_magnitude.items():
            text = " ".join(pattern.pattern.replace("'", "").split())
            # A locale without scale words inherits the symbols K, M, G and T.
            is_inherited = width == "long" and regex.fullmatch("0[KMGT]", text)
            power = len(magnitude) - 1
            if regex.fullmatch("0[^0]+", text) and not is_inherited and power <= _MAX_POWER:
                patterns.setdefault(power, {})[category] = text
    return patterns


@cache
def get_scale_words(locale: Locale) -> dict[str, int]:
    """Return the power of ten of each lowercase scale word: million, mrd., 억."""
    abbreviations = {
        spelling: power
        for word, power in _get_scale_powers(locale, "short").items()
        if len(word) >= _MIN_SCALE_WORD_LENGTH
        for spelling in (word, word.rstrip("."))
    }
    extra_words = _EXTRA_SCALE_WORDS.get(locale.language, {})
    return abbreviations | _get_scale_powers(locale, "long") | extra_words


@cache
def get_scale_symbols(locale: Locale) -> dict[str, int]:
    """Return the lowercase abbreviations that are a scale only beside a currency: $5m, 5 Md€."""
    powers = _get_scale_powers(locale, "short") | _EXTRA_SCALE_SYMBOLS.get(locale.language, {})
    powers = {"k": 3} | powers
    return {word: power for word, power in powers.items() if word not in get_scale_words(locale)}


def get_unit_pattern(unit: str, locale: Locale) -> str:
    """Return the short pattern of `unit`, or the international one if `locale` spells it out."""
    localized = _get_unit_patterns(unit, "short", locale).get("other", "")
    english = _get_unit_patterns(unit, "short", Locale("en"))["other"]
    is_symbol = localized.startswith("{0}") and len(localized) <= len(english) + 1
    return " ".join((localized if is_symbol else english).replace("\u200e", "").split())


def get_unit_name(unit: str, locale: Locale) -> str:
    """Return the singular name of a unit in DURATION_UNITS, or the symbol of any other unit."""
    if unit not in DURATION_UNITS:
        return _strip_number_field(get_unit_pattern(unit, locale))
    patterns = _get_unit_patterns(unit, "long", locale)
    english = _get_unit_patterns(unit, "long", Locale("en"))["one"]
    return _strip_number_field(patterns.get("one") or patterns.get("other") or english)


@cache
def get_units_by_symbol(locale: Locale) -> dict[str, str]:
    """Return the unit in LOCALIZED_UNITS of each English or local symbol."""
    return {
        symbol: unit
        for symbol_locale in (Locale("en"), locale)
        for unit in LOCALIZED_UNITS
        if locale.language
        not in _AMBIGUOUS_UNIT_SYMBOLS.get(symbol := get_unit_name(unit, symbol_locale), ())
    }


@cache
def list_unit_words(locale: Locale) -> frozenset[str]:
    """Return the first word of each unit's plural name in `locale`, other than short words."""
    patterns = (_get_unit_patterns(unit, "long", locale) for unit in locale._data["unit_patterns"])
    words = (_strip_number_field(pattern.get("other", "")).split(" ")[0] for pattern in patterns)
    return frozenset(word for word in words if len(word) > 3)


@cache
def list_currency_codes() -> list[str]:
    """Return the codes of the currencies in use, other than those that are ambiguous."""
    codes = {
        code
        for currencies in get_global("territory_currencies").values()
        for code, _, end_date, is_tender in currencies
        if is_tender and not end_date
    }
    return [*sorted(codes - _AMBIGUOUS_CURRENCY_CODES), *_EXTRA_CURRENCIES]


def _get_scale_powers(locale: Locale, width: str) -> dict[str, int]:
    return {
        pattern[1:].strip().lower(): power
        for power, patterns in get_scale_patterns(locale, width).items()
        for pattern in patterns.values()
    }


def _get_unit_patterns(unit: str, width: str, locale: Locale) -> dict[str, str]:
    # Babel has no public accessor for a unit pattern; `format_unit` also formats the number.
    return dict(locale._data["unit_patterns"].get(unit, {}).get(width, {}))


def _strip_number_field(pattern: str) -> str:
    return " ".join(pattern.replace("{0}", "").split())

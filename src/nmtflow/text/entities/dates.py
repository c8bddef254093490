"""Parsing and formatting of dates and ranges of days for one locale."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import regex
from babel import Locale, dates

from nmtflow.text.entities.entity import Entity, build_alternation, iter_numeric_matches
from nmtflow.text.entities.locales import LEFT_BOUNDARY, RIGHT_BOUNDARY, localize_digits
from nmtflow.text.word_cache import build_line_filter

_DAY_SUFFIXES = {"en": "st|nd|rd|th", "fr": "er", "es": "[º°]", "it": "[º°]", "pt": "[º°]"}
_PREPOSITIONS = {"en": "of", "es": "del?", "pt": "de"}
_MAX_MONTH_NAME_LENGTH = 24
_YEAR = r"(?<year>\d{4})"
_NUMERIC_DATE = regex.compile(r"(\d\d?)([./])(\d\d?)\2([12]\d{3})")
# In "in May 15 people died", the number is a count.
_MONTH_ONLY_PREFIX = r"\b(?i:in|last|this|next|during)\s"


@dataclass(frozen=True)
class PartialDate:
    year: int | None
    month: int
    day: int | None
    first_day: int | None = None
    """The start of a range that ends on `day`: March 3-5."""
    is_numeric: bool = field(default=False, compare=False)


class DateParser:
    def __init__(self, locale: Locale) -> None:
        self._is_english = locale.language == "en"
        self._full_names = _get_month_numbers(locale, "wide")
        abbreviations = _get_month_numbers(locale, "abbreviated") if locale.language != "zh" else {}
        self._month_numbers = (
            abbreviations | self._full_names | ({"sept": 9} if self._is_english else {})
        )
        month_names = f"(?i:{build_alternation(self._month_numbers)})"
        self._may_have_date = build_line_filter(
            regex.compile(rf"(?<!\p{{Latin}}){month_names}{RIGHT_BOUNDARY}|[月월]").search
        )
        forms = "|".join(_list_date_forms(locale, month_names))
        self._date_pattern = regex.compile(rf"{LEFT_BOUNDARY}(?:{forms}){RIGHT_BOUNDARY}")
        full_names = build_alternation(locale.months["format"]["wide"].values())
        self._month_pattern = regex.compile(rf"(?<=\w\.?\s)(?:{full_names}){RIGHT_BOUNDARY}")
        self._has_spaced_names = any(" " in name for name in self._month_numbers)

    def find_entities(self, line: str) -> Iterator[tuple[Entity, Entity | None]]:
        """Yield each date that names its month, with the entity of its day if it has one day."""
        if not (self._has_spaced_names or self._may_have_date(line)):
            return
        for match in iter_numeric_matches(self._date_pattern, line, _MAX_MONTH_NAME_LENGTH):
            name = " ".join((match["name"] or "").lower().split())
            year, day, first_day = (
                int(match[part]) if match[part] else None for part in ("year", "day", "first_day")
            )
            # An abbreviation can be a word: Italian "3 set", Portuguese "2 dez".
            is_word = name and not (self._is_english or name in self._full_names or year)
            if is_word and not line.startswith(".", match.end()):
                continue
            month = self._month_numbers.get(name) or int(match["month"] or 0)
            if _is_valid_date(date := PartialDate(year, month, day, first_day)):
                has_one_day = day and not first_day
                day_entity = Entity("day", *match.span("day"), str(day)) if has_one_day else None
                yield Entity("date", *match.span(), date), day_entity

    def find_months(self, line: str) -> Iterator[Entity]:
        for match in self._month_pattern.finditer(line):
            if month := self._month_numbers.get(match[0].lower()):
                yield Entity("month", *match.span(), PartialDate(None, month, None))


def parse_numeric_date(text: str) -> PartialDate | None:
    """Return the date in `text`, unless it is ambiguous like 3/4/2020."""
    match = _NUMERIC_DATE.fullmatch(text)
    if not match:
        return None
    month, day = sorted([int(match[1]), int(match[3])])
    # No locale writes the month first with periods; 10.15.2019 may be a version.
    if day <= 12 or (match[2] == "." and int(match[1]) == month):
        return None
    date = PartialDate(int(match[4]), month, day, is_numeric=True)
    return date if _is_valid_date(date) else None


def format_date(date: PartialDate, locale: Locale) -> str:
    pattern = _select_pattern(date, locale)
    if date.first_day:
        # Repeat the period of an ordinal day: "3.-5. März".
        pattern = regex.sub(r"(?<!['\w])d+(\.?)|d(?=[日일])", rf"{date.first_day}\1-\g<0>", pattern)
    complete_date = datetime.date(date.year or 2000, date.month, date.day or 1)
    text = dates.format_date(complete_date, pattern, locale)
    if locale.language == "fr" and not date.is_numeric:
        text = regex.sub("^1(?=[ -])", "1er", text)
    return localize_digits(text.replace("\u200f", ""), locale)


def _get_month_numbers(locale: Locale, width: str) -> dict[str, int]:
    return {
        name.lower().rstrip("."): number
        for context in ("format", "stand-alone")
        for number, name in locale.months[context][width].items()
        if not name[0].isdigit()
    }


def _list_date_forms(locale: Locale, month_names: str) -> list[str]:
    """Return a pattern for each way in which `locale` writes a date with its month's name."""
    language = locale.language
    has_ordinal_period = "d." in locale.date_formats["long"].pattern
    suffix = rf"(?:{_DAY_SUFFIXES.get(language, '[.]' if has_ordinal_period else '')})?"
    days = rf"(?:(?<first_day>\d\d?){suffix}[-–~〜])?(?<day>\d\d?)"
    if language in ("zh", "ja", "ko"):
        month = r"(?<month>\d\d?)\s?[月월](?<name>(?!))?"
        year = rf"{_YEAR}\s?[年년]\s?"
        return [rf"(?:{year})?{month}\s?{days}\s?[日일号]", year + month]
    preposition = rf"(?:(?:{_PREPOSITIONS.get(language, '(?!)')})\s)?"
    # Require a capital in English, where "may" and "march" are verbs.
    capital = r"(?=\p{Lu})" if language == "en" else ""
    month = rf"{capital}(?<name>{month_names}){RIGHT_BOUNDARY}(?<month>(?!))?"
    # A period after a full name ends the sentence.
    full_names = build_alternation(_get_month_numbers(locale, "wide"))
    period = rf"(?:(?<!\b(?i:{full_names}))\.)?"
    forms = [
        rf"{days}{suffix}\s{preposition}{month}(?:{period},?\s{preposition}{_YEAR})?",
        rf"{month}{period}\s{preposition}{_YEAR}",
    ]
    if language == "en":
        forms += [
            rf"{month}{period}\s{days}{suffix},?\s{_YEAR}",
            rf"(?<!{_MONTH_ONLY_PREFIX}){month}{period}\s{days}{suffix}",
        ]
    return forms


def _select_pattern(date: PartialDate, locale: Locale) -> str:
    if date.is_numeric:
        return str(locale.datetime_skeletons["yMd"].pattern)
    if date.year and date.day:
        return str(locale.date_formats["long"].pattern)
    if not date.year and not date.day:
        return "LLLL"
    return _find_pattern(locale, "yMMMM" if date.year else "MMMMd")


@cache
def _find_pattern(locale: Locale, skeleton: str) -> str:
    skeletons = locale.datetime_skeletons
    pattern = skeletons[dates.match_skeleton(skeleton, skeletons) or "yMd"].pattern
    return str(regex.sub("(?<!M)MMM(?!M)", "MMMM", pattern))


def _is_valid_date(date: PartialDate) -> bool:
    year, day = 2000 if date.year is None else date.year, 1 if date.day is None else date.day
    try:
        datetime.date(year, date.month, day)
    except ValueError:
        return False
    return year >= 1000 and (date.first_day is None or 0 < date.first_day < day)

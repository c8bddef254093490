"""Parsing and formatting of clock times and their ranges for one locale."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import regex
from babel import Locale, dates

from nmtflow.text.entities.entity import Entity
from nmtflow.text.entities.locales import (
    LEFT_BOUNDARY,
    RIGHT_BOUNDARY,
    get_range_word_pattern,
    localize_digits,
)

# Elsewhere "am" and "pm" require their periods: German "am" is a preposition.
_UNDOTTED_PERIOD_LANGUAGES = ("en", "es")
_HOUR_LETTER_LANGUAGES = ("fr", "pt")
"""The languages that write 15h30."""
_CLOCK_WORDS = {"de": "Uhr", "nl": "uur"}
"""The word after a time. It is not part of the entity, since the model translates it."""
# "2h30" and "5 uur" are durations unless one of these prepositions precedes them.
_CLOCK_PREPOSITIONS = {"fr": "à|vers|dès", "pt": "às|das", "nl": "om|rond|vanaf"}
_may_have_time = re.compile(r"\d\s?(?:[apAP]\.?\s?[mM]|h|Uhr|uur)").search


@dataclass(frozen=True)
class ClockTime:
    hour: int
    minute: int
    has_known_period: bool = field(default=True, compare=False)
    """False if AM or PM must not be added: "8 Uhr" may be in the evening, "2h30" a duration."""


@dataclass(frozen=True)
class TimeRange:
    start: ClockTime
    end: ClockTime
    connector: str = field(compare=False)


def get_day_period_pattern(locale: Locale) -> str:
    """Return a pattern for a.m. and p.m., without a final period that may end the sentence."""
    undotted = "|[mM]" if locale.language in _UNDOTTED_PERIOD_LANGUAGES else ""
    continuation = r"\s[\p{Ll}–-]|\s\p{Lu}{2}|[,;)–-]"
    return rf"[apAP](?:\.\s?[mM](?:\.(?={continuation}))?{undotted})(?!\p{{Latin}})"


class TimeParser:
    def __init__(self, locale: Locale) -> None:
        language = locale.language
        hour_letter = "h" if language in _HOUR_LETTER_LANGUAGES else "(?!)"
        time_pattern = rf"""(?<hour>\d\d?)
            (?: \s?(?<letter>{hour_letter})(?:\s?(?<minute>[0-5]\d))?
              | (?:[:.](?<minute>[0-5]\d))? (?:\s?(?<period>{get_day_period_pattern(locale)}))? )"""
        self._time_pattern = regex.compile(f"(?x){time_pattern}")
        self._range_pattern = regex.compile(
            rf"""(?x){LEFT_BOUNDARY}
            (?:(?<start>{time_pattern})(?<connector>\s?[-‐‑–]\s?))? (?<end>{time_pattern})
            {RIGHT_BOUNDARY} (?=(?<word>\s(?:{_CLOCK_WORDS.get(language, "(?!)")})\b))?"""
        )
        self._range_start_pattern = regex.compile(
            rf"(?r)(?<![\d.,])\d\d?(?:[:.]\d\d|\s?h\s?\d*)?,?{get_range_word_pattern(locale)}"
        )
        prepositions = _CLOCK_PREPOSITIONS.get(language)
        self._preposition_pattern = regex.compile(
            rf"(?ri)(?<!\w)(?:{prepositions})\s" if prepositions else ""
        )

    def find_entities(self, line: str) -> Iterator[Entity]:
        """Yield the times that have a day period, an hour letter or a clock word."""
        for match in self._range_pattern.finditer(line) if _may_have_time(line) else ():
            if not (match["period"] or match["letter"] or match["word"]):
                continue
            before = line[max(0, match.start() - 20) : match.start()]
            is_clock = bool(self._preposition_pattern.match(before))
            if match["period"] or match["minute"] or is_clock:
                is_range_end = bool(self._range_start_pattern.match(before))
                value = self._parse_range(match, is_clock, is_range_end)
                entity_type = "time" if match["minute"] else "hour"
                yield Entity(entity_type, *match.span(), value or match[0])

    def _parse_range(
        self, match: regex.Match[str], is_clock: bool, is_range_end: bool
    ) -> ClockTime | TimeRange | None:
        start, end = (
            self._time_pattern.fullmatch((match[part] or "").rstrip("."))
            for part in ("start", "end")
        )
        assert end
        # In "9 to 11 pm", converting only the second time would remove the period of the first.
        if bool(end["period"]) != bool(match["period"]) or (end["period"] and is_range_end):
            return None
        is_clock = is_clock and not is_range_end
        end_time = _build_time(end, end["period"], is_clock and not start)
        if not start or not end_time:
            return end_time
        start_time = _build_time(start, start["period"] or end["period"], False)
        if not start_time:
            return None
        # The shared period of "11-1 pm" cannot apply to both times.
        is_reversed = (start_time.hour, start_time.minute) >= (end_time.hour, end_time.minute)
        if is_reversed and end["period"] and not start["period"]:
            return None
        return TimeRange(start_time, end_time, match["connector"])


def format_time(time: ClockTime, locale: Locale) -> str:
    pattern = "short" if time.has_known_period else "H:mm"
    text = dates.format_time(datetime.time(time.hour, time.minute), pattern, locale=locale)
    return localize_digits(text.replace("\u202f", " ").removeprefix("0" * (text[1] != ":")), locale)


def _build_time(match: regex.Match[str], period: str | None, is_clock: bool) -> ClockTime | None:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    if period:
        return ClockTime(hour % 12 + 12 * (period[0] in "pP"), minute) if 0 < hour <= 12 else None
    return ClockTime(hour, minute, is_clock and hour > 12) if hour < 24 else None

"""Pattern-based entity recognition and formatting for one language."""

import re
from functools import cached_property

from nmtflow.text.entities.codes import find_addresses, find_codes
from nmtflow.text.entities.dates import PartialDate, format_date
from nmtflow.text.entities.entity import Entity
from nmtflow.text.entities.locales import get_locale
from nmtflow.text.entities.numeric import NumericRecognizer
from nmtflow.text.entities.quantities import Quantity, QuantityPair
from nmtflow.text.entities.quantity_formatting import QuantityFormatter
from nmtflow.text.entities.times import ClockTime, TimeRange, format_time

_may_have_entity = re.compile(r"[\d@%{_.:](?:(?<![.:])|[\w/])").search
_find_digit = re.compile(r"\d").search


class PatternRecognizer:
    def __init__(self, language: str) -> None:
        self._locale = get_locale(language)

    def find_entities(self, line: str, include_months: bool = False) -> list[Entity]:
        """Return candidate entities, which may overlap, the more specific ones first."""
        entities: list[Entity] = []
        if _may_have_entity(line):
            addresses = list(find_addresses(line))
            entities += addresses
            if _find_digit(line):
                entities += self._numeric_recognizer.find_entities(line, addresses)
            else:
                entities += find_codes(line)
        if include_months and self._locale:
            entities += self._numeric_recognizer.date_parser.find_months(line)
        return entities

    def format_entity(self, entity: Entity, source_text: str) -> str:
        """Format `entity` in this language; return `source_text` if CLDR lacks the language."""
        match entity.value, self._locale:
            case str(text), _:
                return text
            case _, None:
                return source_text
            case Quantity() as quantity, _:
                return self._quantity_formatter.format_quantity(quantity)
            case QuantityPair() as pair, _:
                return self._quantity_formatter.format_pair(pair)
            case PartialDate() as date, locale:
                return format_date(date, locale)
            case ClockTime() as time, locale:
                return format_time(time, locale)
            case TimeRange(start, end, connector), locale:
                return format_time(start, locale) + connector + format_time(end, locale)
        return source_text

    @cached_property
    def _numeric_recognizer(self) -> NumericRecognizer:
        return NumericRecognizer(self._locale)

    @cached_property
    def _quantity_formatter(self) -> QuantityFormatter:
        assert self._locale
        return QuantityFormatter(self._locale)

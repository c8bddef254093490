"""Recognition of numeric entities in one language.

A numeric expression is converted only if it is parsed whole. Any other is copied whole.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

import regex
from babel import Locale

from nmtflow.text.aligned_text import Span
from nmtflow.text.entities.codes import find_codes
from nmtflow.text.entities.dates import DateParser, parse_numeric_date
from nmtflow.text.entities.entity import Entity
from nmtflow.text.entities.labels import LabelClassifier
from nmtflow.text.entities.locales import get_range_word_pattern
from nmtflow.text.entities.quantities import Quantity, QuantityPair, QuantityParser, share_scale
from nmtflow.text.entities.spans import NumericGrammar, SpanScanner
from nmtflow.text.entities.times import TimeParser
from nmtflow.text.word_cache import WordCache

_MASK_CHARACTER = "ǂ"
"""A letter that no pattern contains. It hides codes and addresses from the scanner."""
_YEAR_OR_RANGE = re.compile(r"\d{4}(?:\s?[-–/]\s?(?:\d\d){1,2})?")
_DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
_BARE_TIME = re.compile(r"\d\d?:[0-5]\d(?:[-–]\d\d?:[0-5]\d)?")
_SPACED_DASH = re.compile(r"\s[-–]\s")


class NumericRecognizer:
    def __init__(self, locale: Locale | None) -> None:
        """Without a `locale`, expressions are delimited as in English and never parsed."""
        self._has_locale = locale is not None
        self._locale = locale or Locale("en")
        self._grammar = NumericGrammar(self._locale)
        self._scanner = SpanScanner(self._locale, self._grammar)
        self._label_classifier = LabelClassifier(self._locale)
        self._time_parser = TimeParser(self._locale)
        self._range_word_pattern = regex.compile(get_range_word_pattern(self._locale))
        self._parse_cached = WordCache(self._parse_expression).__getitem__
        self.date_parser = DateParser(self._locale)

    def find_entities(self, line: str, addresses: Sequence[Entity]) -> Iterator[Entity]:
        """Yield candidate entities outside `addresses`, each before its fallback candidates.

        A fallback applies if the entity's type is disabled or a glossary term overlaps it.
        """
        line = _mask_entities(line, addresses)
        spans = self._scanner.find_spans(line)
        inner_offsets = _collect_inner_offsets(spans)
        all_codes = list(find_codes(line))
        codes = [
            code
            for code in all_codes
            if not inner_offsets.issuperset(range(code.start + 1, code.end))
        ]
        if codes:
            yield from codes
            line = _mask_entities(line, codes)
            spans = self._scanner.find_spans(line)
            inner_offsets = _collect_inner_offsets(spans)
        covered_offsets: set[int] = set()
        for entity, fallback in self._find_dates_and_times(line):
            # "March 5 million" is not a date, since it would end inside "5 million".
            if entity.start not in inner_offsets and entity.end not in inner_offsets:
                covered_offsets.update(range(entity.start, entity.end))
                yield from filter(None, (entity, fallback))
        code_starts = {code.start for code in all_codes}
        entities = self._build_entities(line, spans, code_starts)
        yield from self._join_ranges(line, entities, covered_offsets)
        for entity in entities:
            yield from self._iter_fallbacks(line, entity)

    def _find_dates_and_times(self, line: str) -> Iterator[tuple[Entity, Entity | None]]:
        if self._has_locale:
            yield from self.date_parser.find_entities(line)
            yield from ((time, None) for time in self._time_parser.find_entities(line))

    def _build_entities(
        self, line: str, spans: dict[Span, bool], code_starts: set[int]
    ) -> list[Entity]:
        entities = []
        label_end = None
        for (start, end), has_currency in spans.items():
            text = line[start:end]
            value = self._parse_cached(text)
            entity_type = _infer_type(value, text) if value else "number"
            if not value:
                if date := self._has_locale and parse_numeric_date(text):
                    entities.append(Entity("date", start, end, date))
                    continue
                if _BARE_TIME.fullmatch(text):
                    entity_type = "time"
                elif has_currency or start in code_starts:
                    entity_type = "money" if has_currency else "code"
            is_bare = entity_type in ("number", "code") and text[-1].isdigit()
            if is_bare and self._label_classifier.is_label(line, (start, end), label_end):
                value, label_end = None, end
            entities.append(Entity(entity_type, start, end, value or text))
        return entities

    def _join_ranges(
        self, line: str, entities: list[Entity], covered_offsets: set[int]
    ) -> list[Entity]:
        """Merge quantities around a spaced dash, and share the scale in "5 to 10 million"."""
        joined = entities[:1]
        for second in entities[1:]:
            first = joined[-1]
            if (
                isinstance(first.value, Quantity)
                and isinstance(second.value, Quantity)
                and covered_offsets.isdisjoint((first.start, second.start))
            ):
                text = line[first.start : second.end]
                is_ascending = first.value.sign or first.value.amount < second.value.amount
                if _SPACED_DASH.fullmatch(line, first.end, second.start):
                    if is_ascending and (pair := self._parse_cached(text)):
                        joined[-1] = Entity(_infer_type(pair, text), first.start, second.end, pair)
                        continue
                elif self._range_word_pattern.fullmatch(line, first.end, second.start) and (
                    shared := share_scale(first.value, second.value)
                ):
                    joined[-1] = first._replace(value=shared[0])
                    second = second._replace(value=shared[1])
            joined.append(second)
        return joined

    def _iter_fallbacks(self, line: str, entity: Entity) -> Iterator[Entity]:
        """Yield `entity` as a number: without its unit if possible, then whole, then its digits."""
        text = line[entity.start : entity.end]
        if (
            isinstance(entity.value, Quantity)
            and entity.entity_type in ("money", "measure")
            and (core_span := self._parser.find_core_span(text))
        ):
            value = replace(entity.value, currency="", units=(), suffix="")
            yield Entity("number", entity.start + core_span[0], entity.start + core_span[1], value)
        if entity.entity_type != "number":
            yield entity._replace(entity_type="number")
        if not text.isdigit():
            for match in _DIGITS.finditer(line, entity.start, entity.end):
                yield Entity("number", *match.span(), match[0])

    def _parse_expression(self, text: str) -> Quantity | QuantityPair | None:
        if not self._has_locale:
            return None
        if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 10:
            return Quantity(Decimal(text))
        return self._parser.parse_expression(text)

    @cached_property
    def _parser(self) -> QuantityParser:
        return QuantityParser(self._locale, self._grammar)


def _infer_type(value: Quantity | QuantityPair, text: str) -> str:
    quantities = (value,) if isinstance(value, Quantity) else (value.first, value.second)
    if any(quantity.currency for quantity in quantities):
        return "money"
    if any(quantity.units for quantity in quantities):
        return "measure"
    return (
        "year"
        if _YEAR_OR_RANGE.fullmatch(text) and 1500 <= quantities[0].amount < 2100
        else "number"
    )


def _collect_inner_offsets(spans: dict[Span, bool]) -> set[int]:
    """Return the offsets at which a boundary would split one of `spans`."""
    return {offset for start, end in spans for offset in range(start + 1, end)}


def _mask_entities(line: str, entities: Sequence[Entity]) -> str:
    if not entities:
        return line
    characters = list(line)
    for _, start, end, _ in entities:
        characters[start:end] = _MASK_CHARACTER * (end - start)
    return "".join(characters)

"""Parsing of numbers, measures, money amounts and their ranges in one locale's conventions."""

import unicodedata
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal

import regex
from babel import Locale, numbers

from nmtflow.text.entities import lexicon
from nmtflow.text.entities.spans import COMPARATOR, CONNECTOR, IDEOGRAPH, SIGN, NumericGrammar

MAX_EXPRESSION_LENGTH = 80
MAX_DIGIT_COUNT = 18
MYRIAD_POWER = 4
PERCENT = "%"
_CONNECTOR = regex.compile(rf"\s[-–]\s|{CONNECTOR}|:(?=\d{{1,3}}\D\d{{3}})")
_POSTFIX_COUNTRY = regex.compile(r"\$\s?(\w+)")
"""French "$ US", which is US$ in other languages."""
_RANGE_DASH = regex.compile(r"\s?[-‐‑‒–−~～〜]\s?")


@dataclass(frozen=True)
class Quantity:
    amount: Decimal
    """The absolute value, multiplied by the scale."""
    sign: str = ""
    """The sign and comparator, as in the source."""
    currency: str = ""
    units: tuple[str, ...] = ()
    """The numerator (empty for money), then the denominators: CLDR units or literal symbols."""
    suffix: str = ""
    is_grouped: bool = field(default=False, compare=False)
    is_unit_spaced: bool = field(default=False, compare=False)
    power: int = field(default=0, compare=False)
    """The power of ten of the source's scale word."""
    scale_role: Literal["single", "implied", "shared"] = field(default="single", compare=False)
    """In "5 to 10 million", the scale is implied for 5 and shared by 10."""


@dataclass(frozen=True)
class QuantityPair:
    """A range, a fraction, a product or a tolerance."""

    first: Quantity
    second: Quantity
    connector: str = field(compare=False)


class QuantityParser:
    def __init__(self, locale: Locale, grammar: NumericGrammar) -> None:
        self._scale_words = lexicon.get_scale_words(locale)
        self._scale_symbols = lexicon.get_scale_symbols(locale)
        self._units_by_symbol = lexicon.get_units_by_symbol(locale)
        self._denominators_by_name = self._units_by_symbol | {
            lexicon.get_unit_name(unit, locale): unit for unit in lexicon.DURATION_UNITS
        }
        decimal_symbol = numbers.get_decimal_symbol(locale)
        group_symbol = numbers.get_group_symbol(locale).strip().replace("'", "'’")
        # In a locale whose decimal symbol is a period, "5 100" may be two numbers.
        spaces = r"\s" if decimal_symbol == "," else r"\u00a0\u202f\u2009"
        self._number_pattern = regex.compile(
            rf"(?<integer>\d{{1,3}}(?<separator>[{group_symbol}٬{spaces}])\d{{3}}"
            rf"(?:\g<separator>\d{{3}})*|\d+)(?:[{decimal_symbol}٫](?<fraction>\d+))?"
        )
        self._scale_pattern = regex.compile(
            rf"(?x){grammar.scale_word}|{grammar.scale_symbol}(?![a-z])"
        )
        self._quantity_pattern = regex.compile(
            rf"""(?x)
            (?<sign>(?:{COMPARATOR})?(?:[-–+]\s|{SIGN})?)
            (?:(?<currency>{grammar.currency})\s?(?<inner_sign>{SIGN})?)?
            (?<core> (?: (?(number)(?<={IDEOGRAPH})\s?)
                (?<number>\d++(?:[\s.,'’٫٬，．]\d++)*+)
                (?<scale> (?:[\s-]?{grammar.scale_word})+
                        | \s?{grammar.scale_symbol}(?=\s?{grammar.currency})
                        | (?(currency)(?:\s(?=\w\w))?{grammar.scale_symbol}|(?!))
                        | ) )+ )
            (?(currency)(?<suffix>\s[A-Z]{{3}})?
              |(?:[\s-]?(?<currency>{grammar.currency})|(?<unit>{grammar.unit}))?)
            (?<denominator>/{grammar.unit_symbol})?
            (?<suffix> \+ | (?<=[.,]\d{{3}})[a-z]{{1,3}} )?"""
        )

    def parse_expression(self, text: str) -> Quantity | QuantityPair | None:
        """Return the value of `text`, or None unless all of `text` has exactly one reading."""
        if len(text) > MAX_EXPRESSION_LENGTH:
            return None
        if quantity := self._parse_quantity(text):
            return quantity
        for connector in _CONNECTOR.finditer(text, 1):
            first_text, second_text = text[: connector.start()], text[connector.end() :]
            first = self._parse_quantity(first_text)
            # In "$5-10m", the currency determines that "m" is a scale.
            second = first and (
                self._parse_quantity(first.currency + second_text)
                if first.currency and second_text[:1].isdigit()
                else self._parse_quantity(second_text)
            )
            if first and second:
                has_one_scale = second.power and not first.power
                if second.currency == first.currency and (
                    has_one_scale or second_text[0].isdigit()
                ):
                    second = replace(second, currency="")
                return _build_pair(first, second, connector[0])
        return None

    def find_core_span(self, text: str) -> tuple[int, int] | None:
        """Return the span of the number and scale in `text`, if it is one unsigned quantity."""
        match = self._quantity_pattern.fullmatch(text)
        return match.span("core") if match and not (match["sign"] or match["inner_sign"]) else None

    def _parse_quantity(self, text: str) -> Quantity | None:
        match = self._quantity_pattern.fullmatch(text)
        if not match or (match["sign"][-1:] in ("-", "+") and match["inner_sign"]):
            return None
        number_texts = match.captures("number")
        # After a currency, a space can only separate groups: EUR 1 500 million.
        if match["currency"] and match.start("currency") < match.start("core"):
            number_texts = [number.replace(" ", "\u00a0") for number in number_texts]
        terms = list(map(self._parse_term, number_texts, match.captures("scale")))
        quantity = _sum_terms([term for term in terms if term]) if all(terms) else None
        unit_text = match["unit"] or ""
        suffix = "".join(match.captures("suffix"))
        if not quantity:
            return None
        # English "5m" is 5 meters or 5 million. "5,000m" keeps its letter too, but a copy of its
        # group separator would be misread.
        if unit_text in self._scale_symbols and len(unit_text) == 1:
            unit_text, suffix = "", unit_text + suffix
        if suffix[:1].islower() and not quantity.is_grouped:
            return None
        return replace(
            quantity,
            sign=match["sign"] + (match["inner_sign"] or ""),
            currency=_POSTFIX_COUNTRY.sub(r"\1$", match["currency"] or ""),
            units=self._parse_units(unit_text.lstrip("-").strip() + (match["denominator"] or "")),
            suffix=suffix,
            is_unit_spaced=unit_text[:1].isspace() or unit_text[:1] == "-",
        )

    def _parse_term(self, number_text: str, scale_text: str) -> Quantity | None:
        match = self._number_pattern.fullmatch(number_text.replace("，", ",").replace("．", "."))
        if not match:
            return None
        digits = "".join(
            str(unicodedata.digit(char)) for char in match["integer"] if char.isdigit()
        )
        fraction = match["fraction"] or ""
        is_zero_padded = len(digits) > 1 and digits[0] == "0"
        words = [" ".join(word.lower().split()) for word in self._scale_pattern.findall(scale_text)]
        powers = [self._scale_words.get(word) or self._scale_symbols.get(word, 0) for word in words]
        # B, Bn and Bln are 10^12 in CLDR's long-scale locales, but authors also use them for 10^9.
        is_ambiguous = any(
            word[0] == "b" and len(word) <= 4 and power == 12
            for word, power in zip(words, powers, strict=True)
        )
        if (
            is_zero_padded
            or is_ambiguous
            or len(digits + fraction) > MAX_DIGIT_COUNT
            or not all(powers)
            or powers != sorted(set(powers))
        ):
            return None
        amount = Decimal(f"{digits}.{fraction}").scaleb(sum(powers))
        return Quantity(amount, is_grouped=bool(match["separator"]), power=sum(powers))

    def _parse_units(self, text: str) -> tuple[str, ...]:
        if not text:
            return ()
        if text in ("％", "٪"):
            return (PERCENT,)
        if text in self._units_by_symbol:
            return (self._units_by_symbol[text],)
        numerator, *denominators = text.split("/")
        return (
            self._units_by_symbol.get(numerator, numerator),
            *(self._denominators_by_name.get(name, name) for name in denominators),
        )


def share_scale(first: Quantity, second: Quantity) -> tuple[Quantity, Quantity] | None:
    """Apply the scale of `second` to `first`, if they form an ascending range: 5 to 10 million."""
    if first.power or not second.power or first.units not in ((), second.units):
        return None
    first = _apply_scale(first, second.power)
    if first.amount >= second.amount and not first.sign:
        return None
    return replace(first, scale_role="implied"), replace(second, scale_role="shared")


def _apply_scale(quantity: Quantity, power: int) -> Quantity:
    return replace(quantity, amount=quantity.amount.scaleb(power), power=quantity.power + power)


def _build_pair(first: Quantity, second: Quantity, connector: str) -> QuantityPair | None:
    if first.power or not second.power:
        return QuantityPair(first, second, connector)
    # Outside an ascending range, the scope of the scale is ambiguous: 2/3 million, 900-2 million.
    shared = _RANGE_DASH.fullmatch(connector) and share_scale(first, second)
    return QuantityPair(*shared, connector) if shared else None


def _sum_terms(terms: list[Quantity]) -> Quantity | None:
    """Add the terms of a number such as 1億2000万, whose scales must descend."""
    if len(terms) == 1:
        return terms[0]
    # In 3千5百万, the myriad of the second term also multiplies the first.
    for index in reversed(range(len(terms) - 1)):
        if 0 < terms[index].power < MYRIAD_POWER:
            myriad_power = terms[index + 1].power // MYRIAD_POWER * MYRIAD_POWER
            terms[index] = _apply_scale(terms[index], myriad_power)
    for previous, term in pairwise(terms):
        # Colloquial 1万5 is 15,000, not 10,005.
        is_elliptical = not term.power and (term.amount < 100 or previous.power > MYRIAD_POWER)
        if is_elliptical or term.amount >= 10**previous.power:
            return None
    amount = sum((term.amount for term in terms), Decimal())
    return Quantity(amount, is_grouped=not terms[-1].power, power=terms[-1].power)

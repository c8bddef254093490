"""Formatting of numbers, measures, money amounts and their ranges for one locale."""

from dataclasses import replace
from decimal import Decimal

from babel import Locale, numbers

from nmtflow.text.entities import lexicon
from nmtflow.text.entities.locales import localize_digits
from nmtflow.text.entities.quantities import PERCENT, Quantity, QuantityPair

MIN_SPELLED_POWER = 4
"""A smaller scale is written in digits: $5k becomes 5.000 $."""
_TO_PERSIAN_SEPARATORS = str.maketrans(".,", "٫٬")


class QuantityFormatter:
    def __init__(self, locale: Locale) -> None:
        self.locale = locale
        self._decimal_symbol = numbers.get_decimal_symbol(locale)
        self._scale_patterns = lexicon.get_scale_patterns(locale)
        self._uses_persian_digits = locale.default_numbering_system == "arabext"
        self._unit_patterns = {
            unit: lexicon.get_unit_pattern(unit, locale) for unit in lexicon.LOCALIZED_UNITS
        } | {PERCENT: _convert_pattern(locale.percent_formats[None])}
        self._currency_pattern = _convert_pattern(locale.currency_formats["standard"])

    def format_quantity(self, quantity: Quantity) -> str:
        return self._attach_affixes(self._format_amount(quantity), quantity)

    def format_pair(self, pair: QuantityPair) -> str:
        first, second = pair.first, pair.second
        if (first.currency or first.units) and (second.currency or second.units or first.units):
            return self.format_quantity(first) + pair.connector + self.format_quantity(second)
        # A currency or unit that is written once encloses both numbers.
        text = (
            f"{self._format_amount(first)}{first.suffix}{pair.connector}"
            f"{second.sign}{self._format_amount(second)}"
        )
        return self._attach_affixes(
            text, replace(second, sign=first.sign, currency=first.currency or second.currency)
        )

    def _attach_affixes(self, text: str, quantity: Quantity) -> str:
        if currency := quantity.currency:
            pattern = self._currency_pattern
            if currency[-1].isalpha() or currency[-1] == ".":
                pattern = pattern.replace("¤{0}", "¤ {0}")
            text = pattern.format(text).replace("¤", currency)
        if quantity.units:
            numerator, *denominators = quantity.units
            pattern = self._unit_patterns.get(numerator, "")
            # Keep a symbol apart from a scale word: "5 million %", not "5 million%".
            if not pattern or (text[-1].isascii() and text[-1].isalpha()):
                name = self._get_unit_name(numerator)
                pattern = "{0}" + " " * (quantity.is_unit_spaced or bool(pattern)) + name
            text = "/".join([pattern.format(text), *map(self._get_unit_name, denominators)])
        return quantity.sign + text + quantity.suffix

    def _get_unit_name(self, unit: str) -> str:
        is_localized = unit in lexicon.LOCALIZED_UNITS or unit in lexicon.DURATION_UNITS
        return lexicon.get_unit_name(unit, self.locale) if is_localized else unit

    def _format_amount(self, quantity: Quantity) -> str:
        if not quantity.power:
            return self._format_number(quantity.amount, quantity.is_grouped)
        power = self._select_power(quantity)
        mantissa = Decimal(f"{quantity.amount.scaleb(-power).normalize():f}")
        text = self._format_number(mantissa, not power or quantity.is_grouped or mantissa >= 10_000)
        if not power or (quantity.scale_role == "implied" and power == quantity.power):
            return text
        patterns = self._scale_patterns[power]
        return patterns.get(self.locale.plural_form(mantissa), patterns["other"]).replace("0", text)

    def _select_power(self, quantity: Quantity) -> int:
        """Return the power of ten of the target's scale word, or 0 to write only digits."""
        has_same_scale = quantity.power in self._scale_patterns
        if has_same_scale and quantity.scale_role != "single":
            return quantity.power
        powers = [
            power
            for power in self._scale_patterns
            if power >= MIN_SPELLED_POWER
            and (power == quantity.power or 10**power <= quantity.amount)
        ]
        return max(powers, default=0)

    def _format_number(self, amount: Decimal, is_grouped: bool) -> str:
        text, _, fraction = f"{amount:f}".partition(".")
        if is_grouped:
            text = numbers.format_decimal(int(text), locale=self.locale)
        if fraction:
            text += self._decimal_symbol + fraction
        if self._uses_persian_digits:
            text = localize_digits(text.translate(_TO_PERSIAN_SEPARATORS), self.locale)
        return text


def _convert_pattern(pattern: numbers.NumberPattern) -> str:
    """Return the affixes of a positive number in `pattern` around the format field {0}."""
    text = f"{pattern.prefix[0]}{{0}}{pattern.suffix[0]}"
    return " ".join(text.replace("\u200e", "").replace("\u200f", "").split())

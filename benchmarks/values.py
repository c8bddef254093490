"""Measure how many numbers keep their value, sign, scale and unit in a model's translations.

The matcher reads English, French and German with its own tables. It shares no code or data with the
entity recognizer.
"""

import argparse
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from sacrebleu import corpus_bleu

from nmtflow import Translator
from nmtflow.corpus.read import read_dataset

SPACES = " \u00a0\u202f\u2009"
SEPARATORS = {"en": (f",{SPACES}", "."), "fr": (SPACES, ","), "de": (f".{SPACES}", ",")}
"""The group separators and the decimal separator of each language."""
SCALE_EXPONENTS = {
    "en": {"hundred": 2, "thousand": 3, "million|mn": 6, "billion|bn": 9, "trillion": 12},
    "fr": {"mille|milliers?": 3, "millions?": 6, "milliards?|mds?": 9, "billions?": 12},
    "de": {"tausend": 3, r"million(?:en)?|mio\.?": 6, r"milliarden?|mrd\.?": 9}
    | {"billion(?:en)?": 12},
}
MONEY_EXPONENTS = {"k": 3, "m": 6, "b": 9}
CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹]|(?<![A-Za-z])(?:USD|EUR|GBP|CHF|JPY|CZK|CAD|AUD)(?![A-Za-z])"
UNIT = (
    r"[%‰]|° ?[CF]\b|°|(?:[kcmµμn]?[mg]|[mµμd]?[lL]|[kMG](?:Wh?|Hz|[Bo]|Da)|mph|ft|lbs?|ppm)"
    r"[²³23]?(?:/[a-zA-Zµμ]{1,2}\b)*(?![\w'’])"
)
UNIT_WORDS = {
    "%": r"per ?cent|pour ?cent|prozent",
    "$": r"(?:US.)?dollars?",
    "€": r"euros?",
    "km": r"kilom[eè]t(?:er|re)[sn]?",
    "m": r"m[eè]t(?:er|re)[sn]?",
    "kg": r"kilo(?:gramm?e?)?s?",
}
UNIT_ALIASES = {"EUR": "€", "USD": "$", "US$": "$", "GBP": "£", "Go": "GB", "Mo": "MB"}
TIME = re.compile(
    r"(?<![\d.,:])(?:(\d\d?)(?:[.:](\d\d))? ?[-–] ?)?(\d\d?)(?:[.:](\d\d))?\s?([ap])\.?m\b", re.I
)
TEST_SETS = {
    "test": ["news/{pair}/newstest2014", "tico19/test-clean"],
    "dev": ["news/{pair}/newstest2013", "tico19/dev"],
}


class Number(NamedTuple):
    digits: str
    amount: Decimal | None
    """None if `digits` is not a number in the language, as a version is not."""
    exponent: int
    sign: str
    unit: str
    is_unit_spelled: bool


def convert_time(match):
    """Return a 12-hour time or time range in the 24-hour clock."""
    offset = 12 * (match[5] in "pP")
    times = [match.group(1, 2), match.group(3, 4)]
    return "-".join(f"{int(hour) % 12 + offset}:{minute or '00'}" for hour, minute in times if hour)


def parse_amount(digits, language):
    groups, decimal = SEPARATORS[language]
    if not re.fullmatch(rf"(?:\d{{1,3}}(?:[{groups}]\d{{3}})+|\d+)(?:[{decimal}]\d+)?", digits):
        return None
    return Decimal(re.sub(f"[{groups}]", "", digits).replace(decimal, "."))


def find_by_pattern(values_by_pattern, text):
    return next(
        (value for key, value in values_by_pattern if re.fullmatch(key, text or "", re.I)), None
    )


def parse_numbers(line, language):
    """Return the numbers of `line`. Both ends of a range receive its scale and unit."""
    line = TIME.sub(convert_time, line.replace("\u200b", ""))
    line = re.sub(r"(?<![\d.])(\d\d?)\.(\d\d?)\.(?=\d{4}\b)", r"\1/\2/", line)
    line = re.sub(r"(?<=\d) ?h ?(?=\d\d\b)", ":", line)
    unit_words = "|".join(UNIT_WORDS.values()).replace(" ", "[ ]")
    pattern = rf"""(?x)
        (?P<sign>(?<![^\s(\[=:])[-−–+]|[−±])? (?:(?P<prefix>{CURRENCY})\s?)?
        (?P<digits>(?:\d{{1,3}}(?:[{SPACES}]\d{{3}}(?!\d))+|\d+)(?:[.,]\d+)*)
        (?:[\s-]?(?P<scale>(?i:{"|".join(SCALE_EXPONENTS[language])}))(?!\w)
          |(?(prefix)(?P<letter>[kmbKMB])\b|(?!)))?
        (?:\s?(?:de\s|d['’])?(?P<unit>(?:{CURRENCY})(?!\d)|{UNIT.replace(" ", "[ ]")})
          |[\s-](?:de\s|d['’])?(?P<word>(?i:{unit_words}))\b)?
        (?P<dash>[-–](?=\d))?"""
    numbers, is_range_end = [], False
    for match in re.finditer(pattern, line):
        symbol = "".join((match["prefix"] or match["unit"] or "").split())
        word = find_by_pattern(((value, key) for key, value in UNIT_WORDS.items()), match["word"])
        exponent = find_by_pattern(SCALE_EXPONENTS[language].items(), match["scale"])
        number = Number(
            " ".join(match["digits"].split()),
            parse_amount(match["digits"], language),
            exponent or MONEY_EXPONENTS.get((match["letter"] or "").lower(), 0),
            (match["sign"] or "").replace("−", "-").replace("–", "-"),
            UNIT_ALIASES.get(symbol, symbol).replace("L", "l") or word or "",
            not symbol,
        )
        if is_range_end:
            numbers[-1:] = share_range_affixes(numbers[-1], number)
        else:
            numbers.append(number)
        is_range_end = bool(match["dash"])
    return numbers


def share_range_affixes(start, end):
    if start.unit and end.unit in MONEY_EXPONENTS and start.unit != end.unit:
        end = end._replace(exponent=MONEY_EXPONENTS[end.unit], unit="")
    owner = start if start.unit else end
    unit_fields = {"unit": owner.unit, "is_unit_spelled": owner.is_unit_spelled}
    return [
        start._replace(exponent=start.exponent or end.exponent, **unit_fields),
        end if end.unit else end._replace(**unit_fields),
    ]


def has_same_value(source, target, checks_unit_words):
    if source.amount is None or target.amount is None:
        is_same_amount = (source.digits, source.exponent) == (target.digits, target.exponent)
    else:
        is_same_amount = source.amount.scaleb(source.exponent) == target.amount.scaleb(
            target.exponent
        )
    ignores_unit = not source.unit or (source.is_unit_spelled and not checks_unit_words)
    return (
        is_same_amount
        and source.sign == target.sign
        and (ignores_unit or source.unit == target.unit)
    )


def match_numbers(source, translation, languages, checks_unit_words=False):
    """Yield each number of `source` and whether a distinct number of `translation` equals it."""
    candidates = parse_numbers(translation, languages[1])
    # The numbers with a unit go first, since a number without one accepts any unit.
    for number in sorted(parse_numbers(source, languages[0]), key=lambda n: n.is_unit_spelled):
        matches = [item for item in candidates if has_same_value(number, item, checks_unit_words)]
        if matches:
            candidates.remove(min(matches, key=lambda item: item.unit != number.unit))
        yield number, bool(matches)


def format_accuracy(pairs, languages, checks_unit_words):
    flags = [
        is_kept
        for pair in pairs
        for _, is_kept in match_numbers(*pair, languages, checks_unit_words)
    ]
    return f"{100 * sum(flags) / len(flags):.2f}% ({sum(flags)} of {len(flags)})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=TEST_SETS, default="test")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--errors", action="store_true", help="print each number that changed")
    arguments = parser.parse_args()
    translator = Translator(arguments.model, beam=arguments.beam, threads=1)
    languages = [language.code for language in translator.text_processor.languages]
    (foreign_language,) = set(languages) - {"en"}
    # TICO-19 has no German translation.
    for name in TEST_SETS[arguments.split][: 2 if foreign_language == "fr" else 1]:
        prefix = arguments.data / name.format(pair=f"en-{foreign_language}")
        sources, references = map(list, zip(*read_dataset(prefix, *languages), strict=True))
        hypotheses = translator.translate(sources)
        pairs = list(zip(sources, hypotheses, strict=True))
        print(
            f"{prefix.relative_to(arguments.data)}: "
            f"values {format_accuracy(pairs, languages, False)}, "
            f"with spelled-out units {format_accuracy(pairs, languages, True)}, "
            f"BLEU {corpus_bleu(hypotheses, [references]).score:.2f}",
            flush=True,
        )
        for pair in pairs if arguments.errors else ():
            for number, is_kept in match_numbers(*pair, languages):
                if not is_kept:
                    print(f"  {number.sign}{number.digits} {number.unit}", *pair, sep="\t")


if __name__ == "__main__":
    main()

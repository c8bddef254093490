"""A writer and a reader of numeric expressions that share no code or data with nmtflow or CLDR."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple


class Conventions(NamedTuple):
    group: str
    decimal: str
    scales: dict
    """The exponent of each scale word."""
    months: str
    date_format: str
    digits: str = "0123456789"


def build_scales(million, billion, trillion):
    words_by_exponent = {6: million, 9: billion, 12: trillion}
    return {
        word: exponent for exponent, words in words_by_exponent.items() for word in words.split("|")
    }


NUMBERED_MONTHS = " ".join(f"{month}{{0}}" for month in range(1, 13))
CONVENTIONS = {
    "en": Conventions(
        ",", ".", build_scales("million", "billion", "trillion"),
        "January February March April May June July August September October November December",
        "{month} {day}, {year}",
    ),
    "fr": Conventions(
        "\u202f", ",", build_scales("million|millions", "milliard|milliards", "billion|billions"),
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "{day} {month} {year}",
    ),
    "de": Conventions(
        ".", ",", build_scales("Million|Millionen", "Milliarde|Milliarden", "Billion|Billionen"),
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        "{day}. {month} {year}",
    ),
    "es": Conventions(
        ".", ",", build_scales("millón|millones", "mil millones", "billón|billones"),
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "{day} de {month} de {year}",
    ),
    "it": Conventions(
        ".", ",",
        build_scales("milione|milioni", "miliardo|miliardi", "mille miliardi|mila miliardi"),
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre "
        "dicembre",
        "{day} {month} {year}",
    ),
    "nl": Conventions(
        ".", ",", build_scales("miljoen", "miljard", "biljoen"),
        "januari februari maart april mei juni juli augustus september oktober november december",
        "{day} {month} {year}",
    ),
    "pt": Conventions(
        ".", ",", build_scales("milhão|milhões", "bilhão|bilhões", "trilhão|trilhões"),
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "{day} de {month} de {year}",
    ),
    "ar": Conventions(
        ",", ".", build_scales("مليون|ملايين", "مليار", "ترليون"),
        "يناير فبراير مارس أبريل مايو يونيو يوليو أغسطس سبتمبر أكتوبر نوفمبر ديسمبر",
        "{day} {month} {year}",
    ),
    "fa": Conventions(
        "٬", "٫", build_scales("میلیون", "میلیارد", "هزارمیلیارد"),
        "ژانویه فوریه مارس آوریل مه ژوئن ژوئیه اوت سپتامبر اکتبر نوامبر دسامبر",
        "{day} {month} {year}", "۰۱۲۳۴۵۶۷۸۹",
    ),
    "zh": Conventions(
        ",", ".", {"万": 4, "亿": 8, "万亿": 12}, NUMBERED_MONTHS.format("月"), "{year}年{month}{day}日"
    ),
    "ja": Conventions(
        ",", ".", {"万": 4, "億": 8, "兆": 12}, NUMBERED_MONTHS.format("月"), "{year}年{month}{day}日"
    ),
    "ko": Conventions(
        ",", ".", {"만": 4, "억": 8, "조": 12}, NUMBERED_MONTHS.format("월"), "{year}년 {month} {day}일"
    ),
}  # fmt: skip
LOCAL_UNITS = {
    "公里": "km", "كم": "km", "كغم": "kg", "مغم": "mg", "°م": "°C", "千克": "kg", "毫克": "mg",
}  # fmt: skip
AFTERNOON_MARKERS = ("PM", "م", "오후")
MORNING_MARKERS = ("AM", "ص", "오전")


def write_digits(text, language):
    return text.translate(str.maketrans("0123456789", CONVENTIONS[language].digits))


def write_number(amount, language):
    conventions = CONVENTIONS[language]
    separators = str.maketrans(",.", conventions.group + conventions.decimal)
    return write_digits(f"{amount:,f}".translate(separators), language)


def write_date(year, month, day, language):
    conventions = CONVENTIONS[language]
    month_name = conventions.months.split()[month - 1]
    return write_digits(
        conventions.date_format.format(year=year, month=month_name, day=day), language
    )


def convert_to_ascii_digits(text):
    return "".join(str(unicodedata.digit(char)) if char.isdecimal() else char for char in text)


def read_quantity(text, language):
    """Return the signed amounts in `text`, and the rest of it without spaces: its unit."""
    conventions = CONVENTIONS[language]
    group, decimal = re.escape(conventions.group), re.escape(conventions.decimal)
    scales = "|".join(sorted(conventions.scales, key=len, reverse=True))
    pattern = rf"(\d+(?:{group}\d{{3}})*(?:{decimal}\d+)?) ?({scales})?"
    text = convert_to_ascii_digits(text)
    terms = re.findall(pattern, text)
    amounts = []
    for digits, scale in terms:
        amount = Decimal(digits.replace(conventions.group, "").replace(conventions.decimal, "."))
        # "5-10 million" shares a scale; the target writes "5,000-1万" only if there is none.
        shares_scale = not scale and conventions.group not in digits
        amounts.append(
            amount.scaleb(conventions.scales.get(terms[-1][1] if shares_scale else scale, 0))
        )
    if text[0] in "-−":
        amounts[0] = -amounts[0]
    unit = re.sub(r"^[-−]|[–\s]", "", re.sub(pattern, "", text))
    return amounts, "/".join(LOCAL_UNITS.get(part, part) for part in unit.split("/"))


def read_date(text, language):
    text = convert_to_ascii_digits(text)
    names = CONVENTIONS[language].months.split()
    name = max((name for name in names if name in text), key=len)
    day, year = sorted(map(int, re.findall(r"\d+", text.replace(name, " "))))
    return year, names.index(name) + 1, day


def read_times(text):
    """Return the (hour, minute) of each time in a range, in the 24-hour clock."""
    times = []
    for part in convert_to_ascii_digits(text).split("–"):
        hour, minute = map(int, re.findall(r"\d+", part))
        if any(marker in part for marker in AFTERNOON_MARKERS + MORNING_MARKERS):
            hour = hour % 12 + 12 * any(marker in part for marker in AFTERNOON_MARKERS)
        times.append((hour, minute))
    return times

from decimal import Decimal
from functools import cache
from itertools import permutations
from random import Random

import pytest
import value_oracle as oracle

from nmtflow.config.text import TextConfig
from nmtflow.text.aligned_text import ENTITY_CONFIDENCE, AlignedText, AlignedWord
from nmtflow.text.entities.recognizer import EntityRecognizer
from nmtflow.text.entities.separators import select_separator, separate_digit_groups

LANGUAGES = list(oracle.CONVENTIONS)
CONTEXTS = ["{}", "({})", "… {}.", "{}, …", "«{}»", "…: {}; …"]
CASES_PER_PAIR = 8
ENTITY_TYPES = tuple(TextConfig().get_entity_types())


@cache
def get_recognizer(source, target, entity_types=ENTITY_TYPES):
    return EntityRecognizer(source, target, entity_types)


def mark_entities(line, source, target, **options):
    """Return `line` with each entity formatted for `target` and enclosed in brackets."""
    recognizer = get_recognizer(source, target, **options)
    marked = line
    for entity in reversed(recognizer.find_entities(line)):
        text = recognizer.format_entity(entity, line)
        marked = f"{marked[: entity.start]}[{text}]{marked[entity.end :]}"
    return marked


def translate_expression(expression, source, target, rng):
    """Return the formatted `expression`, asserting that one entity covers it in a context."""
    context = rng.choice(CONTEXTS)
    line, recognizer = context.format(expression), get_recognizer(source, target)
    entities = recognizer.find_entities(line)
    assert [line[entity.start : entity.end] for entity in entities] == [expression], (source, line)
    return recognizer.format_entity(entities[0], line)


def generate_quantity(language, rng):
    """Return an amount or a range with a random sign, scale and unit, and its expected reading."""
    scale_word, exponent = rng.choice(
        [("", 0)] * 4 + [*oracle.CONVENTIONS[language].scales.items()]
    )
    is_range = rng.random() < 0.4
    limit = 999 if is_range and scale_word else rng.choice([99, 9_999, 99_999_999])
    fraction_length = rng.randrange(4)
    amounts = [
        Decimal(integer).scaleb(-fraction_length)
        for integer in sorted(rng.sample(range(1, limit), 1 + is_range))
    ]
    text = "–".join(oracle.write_number(amount, language) for amount in amounts)
    text += scale_word if exponent % 4 == 0 and len(scale_word) < 3 else f" {scale_word}"
    unit = rng.choice(["", "$", "€", "£", "USD", "%", "°C", "km", "kg", "mg/kg", "mmol"])
    is_prefix = unit in ("$", "€", "£", "USD") and rng.random() < 0.5
    space = rng.choice([" ", "\u00a0"] + [""] * (len(scale_word) < 3)) if unit else ""
    text = unit + space + text if is_prefix else text + space + unit
    sign = rng.choice(["", "", "-", "−"])
    amounts = [amount.scaleb(exponent) for amount in amounts]
    return sign + text, ([-amounts[0] if sign else amounts[0], *amounts[1:]], unit)


@pytest.mark.parametrize("source", LANGUAGES)
def test_generated_quantity_keeps_its_sign_amount_scale_and_unit(source):
    rng = Random(source)
    for target in LANGUAGES * CASES_PER_PAIR * 3:
        expression, expected = generate_quantity(source, rng)
        actual = translate_expression(expression, source, target, rng)
        assert oracle.read_quantity(actual, target) == expected, (expression, target, actual)


def test_generated_date_keeps_its_value():
    rng = Random(1)
    for source, target in [*permutations(LANGUAGES, 2)] * CASES_PER_PAIR:
        expected = rng.randint(1800, 2099), rng.randint(1, 12), rng.randint(1, 28)
        actual = translate_expression(oracle.write_date(*expected, source), source, target, rng)
        assert oracle.read_date(actual, target) == expected, (source, target, actual)


def test_generated_time_or_time_range_keeps_its_value():
    rng = Random(1)
    for source, target in [
        (source, target) for source in ("en", "es") for target in LANGUAGES
    ] * 20:
        offset = rng.choice([0, 12])
        hours = sorted(rng.sample(range(12), rng.randint(1, 2)))
        expected = [(hour + offset, rng.choice([0, 5, 30])) for hour in hours]
        text = "–".join(
            str(hour % 12 or 12) + (f"{rng.choice(':.')}{minute:02}" if minute else "")
            for hour, minute in expected
        )
        text += rng.choice(["pm", " pm", " PM"] if offset else ["am", " am", " AM"])
        actual = translate_expression(text, source, target, rng)
        assert oracle.read_times(actual) == expected, (text, target, actual)


def test_generated_version_or_bare_time_is_copied():
    rng = Random(1)
    for source, target in [*permutations(LANGUAGES, 2)] * CASES_PER_PAIR:
        version = ".".join(str(rng.randrange(40)) for _ in range(rng.randint(2, 4)))
        product = rng.choice(["Version", "Python", "iOS", "numpy", "Node.js"])
        assert mark_entities(f"{product} {version}", source, target) == f"{product} [{version}]"
        clock_time = f"{rng.randrange(24)}:{rng.randrange(60):02}"
        assert translate_expression(clock_time, source, target, rng) == clock_time


@pytest.mark.parametrize(
    ("pair", "line", "expected"),
    [
        ("en-de", "$5m or £2.5m", "[5 Millionen $] or [2,5 Millionen £]"),
        ("en-de", "$5-10m, $5-$10 million", "[5-10 Millionen $], [5-10 Millionen $]"),
        ("en-fr", "$1.5 billion, $2bn, $50k", "[1,5 milliard $], [2 milliards $], [50\u202f000 $]"),
        ("en-de", "in 2010 EUR 1 500 million", "in [2010] [1,5 Milliarden EUR]"),
        ("en-de", "R5 billion and a $5 T-shirt", "[5 Milliarden R] and a [5 $] T-shirt"),
        ("en-de", "1,200 to 1,500 million", "[1.200] to [1.500 Millionen]"),
        ("en-ja", "5 to 10 million", "[500万] to [1000万]"),
        ("en-de", "in 2010 millions of", "in [2010] millions of"),
        ("en-de", "-5 °C, -20 dogs, mid-2013", "[-5 °C], [-20] dogs, mid-[2013]"),
        ("en-de", "p < 0.05, 5.5 ± 0.2 kg, 65+", "p [< 0,05], [5,5 ± 0,2 kg], [65+]"),
        ("en-fr", "2.5mg/kg/day for 10 - 20 GB", "[2,5 mg/kg/jour] for [10 - 20 Go]"),
        ("en-de", "9-11 pm, 6:30-8:30 pm", "[21:00-23:00], [18:30-20:30]"),
        ("en-de", "9 a.m.-5 p.m. daily", "[9:00-17:00] daily"),
        ("en-de", "from 9 to 11 pm", "from [9] to [11 pm]"),
        ("en-de", "5 a.m. EST, 1:1,000", "[5:00] EST, [1:1.000]"),
        ("en-de", "the 5,000m and 1,500x", "the [5.000m] and [1.500x]"),
        ("de-en", "die 10.000-EUR-Grenze", "die [EUR 10,000]-Grenze"),
        ("fr-en", "entre - 5 ° et + 1,5° C", "entre [- 5 °] et [+ 1.5° C]"),
        ("en-de", "March 3-5, 2020", "[3.-5. März 2020]"),
        ("en-de", "By March 5 million", "By March [5 Millionen]"),
        ("en-de", "In May 15 people", "In May [15] people"),
        ("en-de", "3 March 2020 - 5 May 2021", "[3. März 2020] - [5. Mai 2021]"),
        ("en-de", "the 3rd of the 1990s", "the [3]rd of the [1990]s"),
        ("en-de", "Python 3.9, 3.11 and 3.12", "Python [3.9], [3.11] and [3.12]"),
        ("en-de", "upgrade from 2.9 to 2.11", "upgrade from [2.9] to [2.11]"),
        ("en-de", "at 6.30 it weighs 1.250", "at [6.30] it weighs [1,250]"),
        ("en-de", "About 3.5 of them took 2.5 days", "About [3,5] of them took [2,5] days"),
        ("de-en", "Gleis 5 am Bahnhof", "Gleis [5] am Bahnhof"),
        ("de-en", "um 8 Uhr abends, 15.30 Uhr", "um [8:00] Uhr abends, [3:30 PM] Uhr"),
        ("de-en", "Version 2.100 hat 2.100 Tests", "Version [2.100] hat [2,100] Tests"),
        ("de-en", "2 Billionen, 5 Mio. €", "[2 trillion], [€5 million]"),
        ("fr-en", "un vol de 15h30 part à 15h30", "un vol de [15:30] part à [3:30 PM]"),
        ("fr-en", "20%d'entre eux, 2 Md€", "[20%]d'entre eux, [€2 billion]"),
        ("nl-en", "5 uur lang om 17 uur", "[5] uur lang om [5:00 PM] uur"),
        ("es-en", "en 2010 ha sido", "en [2010] ha sido"),
        ("it-en", "vince in 3 set", "vince in [3] set"),
        ("ru-en", "в 2020 г. 5 млн", "в [2020] г. [5 million]"),
        ("ja-en", "1億2000万と1万2345円", "[120 million]と[12,345]円"),
        ("ja-en", "5mg/kgを投与、2mg/日まで", "[5 mg/kg]を投与、[2 mg/day]まで"),
        ("ko-en", "제5조 3천5백만 원", "제[5]조 [35 million] 원"),
        ("zh-en", "5到10万, 5千克", "[50,000]到[100,000], [5]千克"),
    ],
)
def test_expression_is_read_in_its_language_and_context(pair, line, expected):
    assert mark_entities(line, *pair.split("-")) == expected


@pytest.mark.parametrize(
    ("source", "expressions"),
    [
        (
            "en",
            "1.7m|$5 M|$(5.2) million|11-1 pm|13 pm|10:30:15 pm|2h30|1.5e-3|2.5×10⁻³|1 1/2|1½|6'7\"|.5|$.50",
        ),
        ("en", "1,00,000|1,2,3|10 000|2/3 million|900-2 million|1234 5678 9012|10.15.2019"),
        ("de", "5,- €|3.-5|1.5 Millionen|-1.5 °C"),
        ("fr", "5€50|0800 123 456"),
        ("es", "$5B"),
        ("zh", "1万5|100多万"),
        ("qq", "-5.5 km|$5m"),
    ],
)
def test_ambiguous_or_malformed_expression_is_copied_whole(source, expressions):
    for expression in expressions.split("|"):
        assert mark_entities(expression, source, "it") == f"[{expression}]"


def test_sign_and_scale_survive_a_disabled_entity_type():
    actual = mark_entities("$5m, -$2.50, -5 °C", "en", "de", entity_types=("number",))
    assert actual == "$[5 Millionen], [-2,50 $], [-5 °C]"


@pytest.mark.parametrize(
    ("text", "token_text", "is_joined", "expected"),
    [
        ("de 100", "900 $", True, " "),
        ("de -", "5", True, " "),
        ("3-", "5", True, ""),
        ("3,", "5", True, " "),
        ("(", "5", True, ""),
    ],
)
def test_model_output_does_not_merge_with_a_value(text, token_text, is_joined, expected):
    assert select_separator(text, None, token_text, token_text, is_joined) == expected


@pytest.mark.parametrize(
    "unit", ["1", ".", "1.", "1,", "1 ", "1-", "$1", "a-", "a1-Abcd", "1 May "]
)
def test_entities_are_found_around_a_long_run(unit):
    assert get_recognizer("en", "de").find_entities(f"1 {unit * 1_000}1:5é x.y_1")


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("de 88\u00a0000 à 1 500", "88", "de 88, 000 à 1 500"),
        ("de 100 900 $", "900 $", "de 100, 900 $"),
        ("de 100 900 $", "100 900 $", "de 100 900 $"),
        ("en 2010 900", "900", "en 2010 900"),
    ],
)
def test_adjacent_digits_are_not_read_as_a_group_of_a_value(text, value, expected):
    span = text.index(value), text.index(value) + len(value)
    translation = AlignedText(text, [AlignedWord(span, (0, 1), ENTITY_CONFIDENCE)])
    assert separate_digit_groups(translation).text == expected

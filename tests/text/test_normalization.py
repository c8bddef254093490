"""Spelling variants give the model the input of the plain text, and unknown text bypasses it."""

import json
import re
import string
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from word_for_word import WordForWordTranslator

from nmtflow.config.text import LanguageConfig
from nmtflow.corpus.normalize import normalize_text
from nmtflow.text.aligned_text import apply_edits
from nmtflow.text.alphabet import Alphabet
from nmtflow.text.case import Case
from nmtflow.text.delimiters import infer_quote_style
from nmtflow.text.entities.separators import expand_elision
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.source_line import iter_normalizations

PLAIN = "The woman sees a man's dog in the café and 5 dogs."


@pytest.fixture(scope="module")
def translator():
    return WordForWordTranslator()


@pytest.mark.parametrize(
    "line",
    [
        PLAIN.replace("woman", "wo\u00adman"),
        "\ufeff" + PLAIN.replace("dog ", "d\u200bog\u200e "),
        PLAIN.replace(" ", "\u00a0"),
        PLAIN.replace(" ", "&nbsp;"),
        PLAIN.replace(" ", "\u3000"),
        unicodedata.normalize("NFD", PLAIN),
        PLAIN.encode().decode("cp1252"),
        PLAIN.replace("'", "’"),
        PLAIN.replace("dog", "ｄｏｇ"),
        "The Woman Sees A Man's Dog In The Café And 5 Dogs.",
        "The Woman Sees a Man'S Dog in the Café and 5 Dogs.",
    ],
)
def test_variant_gives_the_model_input_of_the_plain_text(translator, line):
    expected_text = translator.translate(PLAIN)
    expected_ids = translator.searched_ids
    assert translator.translate(line) == expected_text
    assert translator.searched_ids == expected_ids


def test_capitalized_name_in_a_sentence_is_not_title_case(translator):
    translator.translate("The man sees the red dog in the park.")
    lowercase_ids = translator.searched_ids
    translator.translate("The man sees the Red Dog in the park.")
    assert translator.searched_ids != lowercase_ids


@given(st.lists(st.sampled_from([*"ae1?«\u0301\u0323\u00ad\u200b\u00a0\u202f\u1112\u1161\u212b"])))
def test_translation_and_training_normalize_alike(characters):
    text = "x" + "".join(characters) + "x"
    steps = list(iter_normalizations(text))
    actual = steps[-1].text if steps else text
    # The tokenizer ignores the number of spaces.
    assert re.sub(r"\s{2,}", " ", actual) == normalize_text(text)


def test_alignment_refers_to_the_text_before_normalization(translator):
    line = "- \ufeffThe wo\u00adman 👍 sees\u00a0a **cafe\u0301** and <b>a\ndog</b>."
    (best,) = translator.list_translations(line, alignment=True)
    links = {(line[slice(*source)], best.text[slice(*target)]) for source, target in best.alignment}
    assert {("wo\u00adman", "Frau"), ("👍", "👍"), ("cafe\u0301", "Café"), ("dog", "Hund")} <= links


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A dog runs 👍", "Ein Hund rennt 👍"),
        ("🎉 🎉 A dog runs. 🇨🇭", "🎉 🎉 Ein Hund rennt. 🇨🇭"),
        ("A woman 👩‍👩‍👧 and a dog ❤️.", "Ein Frau 👩‍👩‍👧 und ein Hund ❤️."),
        ("A red™ dog runs.", "Ein Hund rot™ rennt."),
        ("A man/woman runs…", "Ein Mann/Frau rennt…"),
        ("A man sees Привет, мир and 北京.", "Ein Mann sieht Привет, мир und 北京."),
        ("A man runs in Łódź.", "Ein Mann rennt im Łódź."),
        ("A <b>dog 👍</b> runs", "Ein <b>Hund 👍</b> rennt"),
        ("A DOG SEES мир 👍".upper(), "EIN HUND SIEHT МИР 👍"),
        ('A 65" screen and a 24" screen', 'Ein 65" Schirm und ein 24" Schirm'),
        ('The man said "a 65" screen".', 'Der Mann sagte "ein 65" Schirm".'),
        ("The man said “run”.", 'Der Mann sagte "rennen".'),
        ("A dog sees Яhttp://a.org/b", "Ein Hund sieht Яhttp://a.org/b"),
        ("👍 Привет", "👍 Привет"),
    ],
)
def test_unknown_text_is_copied_in_position(translator, line, expected):
    assert translator.translate(line) == expected
    assert not translator.has_searched_bytes()


def test_alphabet_is_that_of_the_source_side():
    alphabet = Alphabet(vocabulary_text="abя中ب", source_text="ab中稀ب")
    unknown = alphabet.find_unknown_text("ab 稀 я بَ")
    assert (unknown.words, unknown.substitutions) == ([(5, 6)], [(7, 9, "ب")])


@pytest.mark.parametrize(
    ("language", "term", "expected"),
    [("tr", "izin", "İzin"), ("nl", "ijs", "IJs"), ("de", "iPhone", "iPhone"), ("de", "pH", "pH")],
)
def test_initial_term_is_capitalized_by_the_rules_of_its_language(language, term, expected):
    assert WordForWordTranslator(("en", language)).translate("File", {"file": term}) == expected


def test_only_newly_trained_models_use_the_casing_of_their_language():
    turkish = LanguageProcessor.from_corpus("tr", LanguageConfig(), ["Bu İstanbul"] * 3)
    content = json.loads(json.dumps(turkish.to_json()))
    truecaser = LanguageProcessor.from_json(content).truecaser
    assert truecaser.restore_case(["izin", "istanbul"]) == ["İzin", "İstanbul"]
    assert truecaser.rules.split_case("IŞIK") == ("ışık", Case.UPPER)
    del content["case_language"]
    assert LanguageProcessor.from_json(content).truecaser.restore_case(["irak"]) == ["Irak"]


@pytest.mark.parametrize("style", [("«", "»"), ("»", "«"), ("«\u202f", "\u202f»"), ('"', '"')])
def test_quote_style_is_learned_from_the_corpus(style):
    lines = ["Er sagt {}ja{}.".format(*style)] * 10 + ["Er sagt „ja“."] * 3
    content = LanguageProcessor.from_corpus("de", LanguageConfig(), lines).to_json()
    assert LanguageProcessor.from_json(json.loads(json.dumps(content))).quote_style == style


@pytest.mark.parametrize(
    ("language", "vocabulary_text", "expected"),
    [
        ("ru", '"«»', "«»"),
        ("ru", "", "«»"),
        ("de", '"', '""'),
        ("pl", "", "„”"),
        ("ja", "", "「」"),
    ],
)
def test_quote_style_is_inferred_if_the_model_records_none(language, vocabulary_text, expected):
    assert "".join(infer_quote_style(language, vocabulary_text)) == expected


def test_n_best_list_has_distinct_texts(translator):
    assert [item.text for item in translator.list_translations("A dog", n_best=3)] == ["Ein Hund"]


@pytest.mark.parametrize(
    ("code", "config", "line"),
    [
        ("fra", LanguageConfig(scheme="moses"), "l'eau"),
        ("deu", LanguageConfig(compounds=True), "Landschaft"),
    ],
)
def test_stored_model_with_a_three_letter_code_keeps_its_tokenization(code, config, line):
    corpus = ["Das Land Schaft"] * 20
    language = LanguageProcessor.from_corpus(code, config, corpus)
    content = json.loads(json.dumps(language.to_json()))
    assert LanguageProcessor.from_json(content).tokenizer(line) == language.tokenizer(line)
    del content["base_language"]
    expected = LanguageProcessor.from_corpus("xx", config, corpus).tokenizer(line)
    assert expected != language.tokenizer(line)
    stored = LanguageProcessor.from_json(content)
    assert stored.tokenizer(line) == expected
    assert LanguageProcessor.from_json(stored.to_json()).tokenizer(line) == expected


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [("a H₂O, CO₂", ["H₂O, CO₂"]), ("x² a km²", ["x²", "km²"]), ("a dog²", [])],
)
def test_formula_with_unknown_digits_is_one_word(text, expected_words):
    words = Alphabet(string.ascii_lowercase, "").find_unknown_text(text).words
    assert [text[start:end] for start, end in words] == expected_words


@pytest.mark.parametrize(
    ("text", "value", "language", "expected"),
    [
        ("plus d'", "2 millions", "fr", "plus de 2 millions"),
        ("Lorsqu’", "Paul", "fr-CA", "Lorsque Paul"),
        ("jusqu'à l'", "5 mai", "fr", "jusqu'au 5 mai"),
        ("De l'", "vaccin", "fr", "Du vaccin"),
        ("plus d'", "Anne", "fr", "plus d'Anne"),
        ("le mot 'nid'", "5", "fr", "le mot 'nid'5"),
        ("l'", "8 marzo", "it", "l'8 marzo"),
    ],
)
def test_elision_is_expanded_before_a_value_without_a_vowel(text, value, language, expected):
    assert apply_edits(text, expand_elision(text, value, language)) + value == expected

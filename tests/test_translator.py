import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from nmtflow import Translator
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.text.postprocessing import Hypothesis
from nmtflow.text.request import LineRequest, TranslationOptions
from nmtflow.utils.errors import UserError

LINES = [source for source, _ in generate_synthetic_pairs("test", "en", "de")]


@pytest.fixture(scope="module", params=["teacher", "student", "lstm"])
def any_model(smoke, request):
    """The students are trained for only seconds, so these tests cannot rely on model quality."""
    return Translator(smoke.results / "models" / request.param, device="cpu")


def test_teacher_translates_with_case_compounds_and_numbers(teacher):
    assert (
        teacher.translate("Mr Okonkwo buys 1,250 books today.")
        == "Herr Okonkwo kauft heute 1.250 Bücher."
    )
    assert "Küchentür" in teacher.translate("The driver sees the kitchen door and the book.")


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("Pay 7,700,114 to NL0044455501", ["7.700.114", "NL0044455501"]),
        ("See https://example.org/red-house?page=2.", ["https://example.org/red-house?page=2"]),
        ("Mail %s to ann@example.org for {name}", ["%s", "ann@example.org", "{name}"]),
        ("Take " + " and ".join(map(str, range(101, 141))), list(map(str, range(101, 141)))),
    ],
)
def test_each_placeholder_value_occurs_once(any_model, line, values):
    translation = any_model.translate(line)
    actual = [re.findall(rf"(?<!\d){re.escape(value)}(?!\d)", translation) for value in values]
    assert actual == [[value] for value in values]


def test_reordered_placeholders_keep_their_values(teacher):
    from nmtflow.text.postprocessing import Hypothesis
    from nmtflow.text.request import LineRequest, TranslationOptions

    request = LineRequest(
        teacher.text_processor, "books 11 and 22 and 33", TranslationOptions(), 200
    )
    first, second, third = request.segments[0].placeholder_values
    ids = teacher.text_processor.encode_words(1, [third, "und", first, "und", second]).ids[:-1]
    assert request.assemble_translation([Hypothesis(ids, [], 0, None)]).text == "33 und 11 und 22"


@pytest.mark.parametrize("line", ["", " ", "---", "  *  * ", "7", "<br/>", "\t"])
def test_line_without_words_is_unchanged(any_model, line):
    assert any_model.translate(line) == line


def test_uppercase_input_gives_uppercased_translation(teacher):
    line = "The teacher buys the book today."
    assert teacher.translate(line.upper()) == teacher.translate(line).upper()


def test_decomposed_accents_are_translated_like_composed_ones(teacher):
    assert teacher.translate("The cafe\u0301 sees the book.") == teacher.translate(
        "The café sees the book."
    )


def test_sentences_are_translated_separately_and_keep_whitespace(teacher):
    translations = teacher.translate(LINES[:3])
    assert teacher.translate(" {}  {}\t{} ".format(*LINES[:3])) == " {}  {}\t{} ".format(
        *translations
    )


def test_very_long_sentence_is_not_truncated(teacher):
    line = ", ".join(f"the child needs {number} books" for number in range(1000, 1400))
    first, translation, last = teacher.translate([LINES[0], line, LINES[1]])
    assert [first, last] == teacher.translate(LINES[:2])
    actual = Counter(map(int, re.findall(r"\d+", translation)))
    assert [actual[number] for number in range(1000, 1400)] == [1] * 400


def test_dictionary_and_per_sentence_terms_are_applied(smoke, teacher, tmp_path):
    (tmp_path / "terms.csv").write_text("Glossary\nDE;EN\nDrahtesel;bicycle\n", "cp1252")
    lines = ["The child sees the bicycle today.", "The child sees the lamp today."]
    assert "Drahtesel" in Translator(
        smoke.results / "models/teacher", dictionary=tmp_path / "terms.csv"
    ).translate(lines[0])
    actual = teacher.translate(lines, terms=[{}, {"lamp": "Leuchte"}])
    assert ["Leuchte" in text for text in actual] == [False, True]


@pytest.mark.parametrize("options", [{"terms": [{}]}, {"politeness": ["neutral"]}])
def test_fewer_per_line_options_than_lines_raise_error(teacher, options):
    with pytest.raises(UserError, match="Line 2 has none"):
        teacher.translate(LINES[:2], **options)


def test_tags_are_restored_around_aligned_words(teacher, any_model):
    line = 'The <i>teacher</i> buys <b>the book</b> today<x id="1"/>.'
    assert "<b>das Buch</b>" in teacher.translate(line)
    tree = etree.fromstring(f"<p>{any_model.translate(line)}</p>")
    assert sorted(child.tag for child in tree) == ["b", "i", "x"]


def test_politeness_selects_register(teacher):
    line = "Can you bring the book and the lamp today?"
    formal, informal = teacher.translate([line] * 2, politeness=["formal", "informal"])
    assert formal.startswith("Können Sie")
    assert informal.startswith("Kannst du")


def test_alignment_uses_character_offsets_of_raw_input(teacher):
    line = "The <b>child</b> needs 1,250 books &amp; 3 apples."
    ((best,),) = teacher.hypotheses([line], alignment=True)
    pairs = {(line[slice(*source)], best.text[slice(*target)]) for source, target in best.alignment}
    assert {("child", "Kind"), ("1,250", "1.250")} <= pairs


@settings(max_examples=60)
@given(
    st.lists(
        st.text(max_size=5)
        | st.sampled_from(["the book ", "<b>", "</b>", '"', "(", "3.5", "⦅term1⦆", "￭", ". "])
    ).map("".join)
)
def test_line_count_is_preserved(teacher, text):
    assert teacher.translate(text).count("\n") == text.count("\n")


def test_translator_is_thread_safe(teacher):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(teacher.translate, LINES[:16])) == teacher.translate(LINES[:16])


def test_ensemble_with_different_vocabularies_raises_error(smoke):
    with pytest.raises(UserError, match="cannot form an ensemble"):
        Translator(smoke.results / "models/teacher", smoke.results / "models/lstm")


@pytest.mark.parametrize("has_attention", [False, True])
def test_bracket_only_hypothesis_falls_back_to_source(teacher, has_attention):
    request = LineRequest(teacher.text_processor, "(pipe)", TranslationOptions(), 200)
    ids = list(teacher.text_processor.vocabulary.encode_word(")"))
    attention = np.ones((len(ids), len(request.segments[0].encoded.ids)), np.float32)
    assert (
        request.assemble_translation(
            [Hypothesis(ids, [], 0.0, attention if has_attention else None)]
        ).text
        == "(pipe)"
    )


@given(st.lists(st.sampled_from(["▁die", "▁", "￭", "e", "n", "."]), min_size=1, max_size=8))
def test_joiner_is_removed_at_any_position(teacher, pieces):
    request = LineRequest(teacher.text_processor, "The door.", TranslationOptions(), 100)
    ids = [teacher.text_processor.vocabulary.id_by_piece[piece] for piece in pieces]
    attention = np.ones((len(ids), len(request.segments[0].encoded.ids)), np.float32)
    unaligned_text, aligned_text = (
        request.assemble_translation([Hypothesis(ids, [], 0, weights)]).text
        for weights in (None, attention)
    )
    assert "￭" not in aligned_text and aligned_text == unaligned_text

from collections import Counter
from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nmtflow.config.text import LanguageConfig
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.text import case, schemes
from nmtflow.text.compounds import CompoundSplitter
from nmtflow.text.entities.recognizer import EntityRecognizer
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.processor import TARGET, TextProcessor, list_special_tokens
from nmtflow.text.tokenizer import Tokenizer, detokenize, find_token_spans
from nmtflow.text.vocabulary import Vocabulary

EDGE_CASE_LINES = [
    "5 m² … ½ $3.50 新iPhone McDonald STRAßE İstanbul ǅ ΟΔΟΣ 👩‍👩‍👧 می\u200cخواهم a\u00a0b",
    "a￭ b ￭ ⦅number1⦆ ⦅C⦆ x ▁y ▅ ␛0020 <0x41> <unk> \t\r\n\u2028\x00",
    "Die Küchentür, HAUSTÜR und l'Hôtel: 我们爱北京。 وبالكتاب 한국어를 カタカナです",
]
TEXT = st.lists(
    st.text()
    | st.sampled_from([" ", "Haus", "tür", "ß", "A", *" ".join(EDGE_CASE_LINES).split(" ")])
).map("".join)


def collapse_spaces(text):
    return " ".join(filter(None, text.split(" ")))


@cache
def build_text_processor(case_mode):
    lines = [target for _, target in generate_synthetic_pairs("small", "en", "de")]
    german = LanguageProcessor.from_corpus("de", LanguageConfig(), lines)
    word_counts = Counter(
        case.split_case(token)[0] for line in lines for token in german.tokenizer(line)
    )
    vocabulary = Vocabulary.build_subword_vocabulary(
        list_special_tokens([]), word_counts, word_counts, 500
    )
    return TextProcessor((german, german), EntityRecognizer("de", "de", []), vocabulary, case_mode)


@pytest.mark.parametrize("scheme", ["generic", "moses", "chinese", "arabic", "subwords"])
@given(text=TEXT)
@example(text=" ".join(EDGE_CASE_LINES))
def test_tokenization_round_trips_any_text(scheme, text):
    tokenizer = Tokenizer("en", scheme)
    assert detokenize(tokenizer(text)) == collapse_spaces(text)
    marked = case.insert_case_marks(tokenizer.tokenize_to_string(text)).split()
    assert detokenize(case.apply_case_marks(marked)) == collapse_spaces(text)
    assert "".join(
        text[start:end] for start, end in find_token_spans(text, tokenizer(text))
    ) == text.replace(" ", "")


@pytest.mark.parametrize("case_mode", ["inline", "feature", "kept"])
@given(text=TEXT)
@example(text=" ".join(EDGE_CASE_LINES))
def test_encoding_round_trips_any_text(case_mode, text):
    processor = build_text_processor(case_mode)
    encoded = processor.encode_words(TARGET, processor.languages[TARGET].tokenizer(text))
    assert not set(encoded.ids) & set(processor.placeholder_ids)
    assert detokenize(
        processor.decode_ids(encoded.ids[:-1], encoded.factors)[0]
    ) == collapse_spaces(text)


@pytest.mark.parametrize(
    ("language", "scheme", "text", "tokens"),
    [
        ("en", "auto", "(Hello, McDonald) $3.50", "(￭ Hello ￭, Mc￭ Donald ￭) $￭ 3 ￭.￭ 50"),
        ("en", "moses", "It's 3.50, Mr. X.", "It ￭'s 3.50 ￭, Mr. X."),
        ("zh", "auto", "我们爱北京。", "我们￭ 爱￭ 北京 ￭。"),
        ("ar", "auto", "وبالكتاب كتابها", "و￭ ب￭ ال￭ كتاب كتاب￭ ها"),
        ("ja", "auto", "東京のホテル", "東京￭ の￭ ホテル"),
    ],
)
def test_scheme_produces_expected_tokens(language, scheme, text, tokens):
    assert Tokenizer(language, scheme).tokenize_to_string(text) == tokens


@given(st.text(st.characters(max_codepoint=255), min_size=1))
def test_latin1_fast_path_matches_general_pattern(chunk):
    assert schemes.split_generic(chunk) == schemes._PART.findall(chunk)


def test_only_mispredicted_case_is_marked():
    processor = build_text_processor("inline")

    def get_case_marks(text):
        ids = processor.encode_words(TARGET, processor.languages[TARGET].tokenizer(text)).ids
        return [
            processor.vocabulary.pieces[token_id]
            for token_id in ids
            if processor.vocabulary.pieces[token_id] in case.CASE_BY_MARK
        ]

    assert get_case_marks("Der Lehrer kauft die Küchentür.") == []
    assert get_case_marks("der Lehrer KAUFT Heute") == ["⦅L⦆", "⦅U⦆", "⦅C⦆"]


@pytest.mark.parametrize(
    ("language", "words", "word", "parts"),
    [
        ("de", "Arbeit Zeit", "Arbeitszeit", ["Arbeits", "zeit"]),
        ("de", "Kontrolle Gruppe", "Kontrollgruppen", ["Kontroll", "gruppen"]),
        ("de", "Hund Hütte Dach", "Hundehüttendach", ["Hunde", "hütten", "dach"]),
        ("de", "Freund Schaft", "Freundschaft", ["Freundschaft"]),
        ("de", "unter Nehmen", "Unternehmen", ["Unternehmen"]),
        ("de", "Hand Schuh Handschuh Handschuh", "Handschuh", ["Handschuh"]),
        ("nl", "boek kast", "boekenkast", ["boeken", "kast"]),
        ("nl", "station plein", "stationsplein", ["stations", "plein"]),
    ],
)
def test_compound_splitter_returns_expected_parts(language, words, word, parts):
    assert (
        CompoundSplitter.from_word_counts(language, Counter(words.split() * 20)).split_word(word)
        == parts
    )


def test_no_break_space_is_one_subword_and_invalid_escape_is_dropped():
    tokens = Tokenizer("fr")("Prix\u00a0: 30\u00a0000")
    vocabulary = Vocabulary.build_subword_vocabulary([], Counter(["price"]), Counter(tokens), 300)
    ids = [index for token in tokens for index in vocabulary.encode_word(token)]
    assert [vocabulary.pieces[index] for index in ids].count("␛00a0") == 2
    assert detokenize(vocabulary.decode_ids(ids)[0]) == "Prix\u00a0: 30\u00a0000"
    assert detokenize(["30␛0a0", "␛0041km"]) == "30 km"

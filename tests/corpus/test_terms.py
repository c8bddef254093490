import unicodedata

import pytest

from nmtflow.corpus.terms import read_term_candidates, read_terms
from nmtflow.text.entities.glossary import Glossary
from nmtflow.utils.errors import UserError

TERMS = {"fever": "fièvre", "name": "reference", "term": "translation", "hospital": "hôpital"}
ROWS = "".join(f"{source},{target}\n" for source, target in TERMS.items())
REVERSED_ROWS = "".join(f"{target},{source}\n" for source, target in TERMS.items())


@pytest.fixture
def read_dictionary(tmp_path):
    def write_and_read(text, encoding="utf-8", name="terms.csv", reader=read_terms):
        (tmp_path / name).write_text(text, encoding)
        return reader(tmp_path / name, "en", "fr")

    return write_and_read


@pytest.mark.parametrize(
    "header",
    ["term_fr,term_en", "Target (fr-FR),Source (en-US)", "French term,English term", "fra,eng", "label_fr,label_en", "Français,Anglais", "Translation,Term"],
)  # fmt: skip
def test_header_selects_the_columns(read_dictionary, caplog, header):
    assert read_dictionary(f"{header}\n{REVERSED_ROWS}") == TERMS
    assert not caplog.messages


@pytest.mark.parametrize("first_row", ["name,reference", "German,allemand", "French,français"])
def test_entry_is_not_taken_for_a_header(read_dictionary, first_row):
    assert read_dictionary(f"{first_row}\n{ROWS}") == dict([first_row.split(",")]) | TERMS


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "cp850"])
def test_legacy_encoding_is_read_and_reported(read_dictionary, caplog, encoding):
    assert read_dictionary(ROWS, encoding) == TERMS
    assert f"read as {encoding}. If 'fièvre'" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"en,fr\n\nbank,rive, berge\n{ROWS}", "line 3: the row of 'bank' has too many cells"),
        (f"bank,rive,a note\n{ROWS}", "line 1: the row of 'bank' has too many cells"),
        ("en,de\nbank,Ufer\n", r"header \(en, de\) does not name the languages en and fr"),
        ("English;Italiano\nbank;riva\n", "does not name the languages"),
        ("term_de,term_es\nUfer,orilla\n", "does not name the languages"),
        ("sourceLang,targetLang,source,target\nen,de,bank,Ufer\n", "line 2: .*another language"),
    ],
)
def test_ambiguous_or_foreign_dictionary_is_rejected(read_dictionary, text, message):
    with pytest.raises(UserError, match=message):
        read_dictionary(text)


def test_control_characters_are_removed(read_dictionary):
    assert read_dictionary("\x1b[32mgo\x1b[0m\t va\xa0!\x07\n") == {"go": "va\xa0!"}


def test_skipped_and_conflicting_rows_are_reported(read_dictionary, caplog, tmp_path):
    rows = ["Exported,today", "en,fr", "café,bar", "bank,", "cafe\u0301,café", "café,bar"]
    assert read_dictionary("\n".join(rows), reader=read_term_candidates) == {
        "café": ["bar", "café"]
    }
    assert [message.removeprefix(f"{tmp_path}/terms.csv, ") for message in caplog.messages] == [
        "line 1: skipped 'Exported', because it is above the header.",
        "line 4: skipped 'bank', because one side is empty.",
        "line 5: 'café' has the translation 'café', but the earlier 'bar' takes precedence.",
    ]


def test_dct_style_term_base_yields_preferred_terms(read_dictionary, caplog):
    def format_entry(source, **statuses):
        terms = "".join(
            f"<termSec><term>{term}</term><min:usageStatus>{status}</min:usageStatus></termSec>"
            for term, status in statuses.items()
        )
        return f'<conceptEntry><langSec xml:lang="en"><termSec><term>{source}</term></termSec></langSec><langSec xml:lang="fr">{terms}</langSec></conceptEntry>'

    entries = format_entry("valve", clapet="deprecated", valve="admitted", vanne="preferred")
    entries += format_entry("tap", robinet="deprecated")
    actual = read_dictionary(f'<tbx xmlns:min="min">{entries}</tbx>', name="terms.tbx")
    assert actual == {"valve": "vanne"}
    assert "skipped 'tap', because all of its translations are deprecated" in caplog.text


@pytest.mark.parametrize(
    ("term", "variant"),
    [
        ("café table", unicodedata.normalize("NFD", "café\xa0table")),
        ("회의 ガス", unicodedata.normalize("NFD", "회의 ガス")),
        ("hospital", "hos\xadpi\u2060tal"),
        ("COVID-19 office", "ＣＯＶＩＤ\u2011１９ oﬃce"),
        ("user's guide", "user’s\u200b guide"),
    ],
)
def test_term_matches_after_normalization(term, variant):
    for entry, text in ((term, variant), (variant, term)):
        (entity,) = Glossary("term", {entry: "x"}).find_entities(f"The {text}.")
        assert (entity.start, entity.end) == (4, 4 + len(text))


def test_term_matches_inside_unspaced_text():
    (entity,) = Glossary("term", {"សំបុត្រ": "ticket"}).find_entities("បង្ហាញសំបុត្ររបស់")
    assert entity.value == "ticket"


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({"covid-19": "covid-19"}, ["COVID-19", "covid-19"]),
        ({"covid-19": "Covid-19", "COVID-19": "COVID-19"}, ["COVID-19", "Covid-19"]),
        ({"covid-19": "la covid"}, ["la covid", "la covid"]),
    ],
)
def test_term_keeps_its_case(entries, expected):
    glossary = Glossary("term", entries)
    lines = ["Of COVID-19", "Of covid-19"]
    assert [next(glossary.find_entities(line)).value for line in lines] == expected

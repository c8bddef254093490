import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmtflow.config.text import TextConfig
from nmtflow.text import politeness
from nmtflow.text.entities.entity import Entity
from nmtflow.text.entities.glossary import Glossary
from nmtflow.text.entities.names import learn_names
from nmtflow.text.entities.recognizer import PERSON_PART_TYPES, EntityRecognizer
from nmtflow.text.placeholders import cross_validate_entities, substitute_placeholders
from nmtflow.text.tokenizer import Tokenizer, detokenize

LANGUAGES = ["en", "fr", "de", "es", "it", "nl", "pt", "pt-BR", "ar", "fa", "zh", "ja", "ko"]
ENTITY_TYPES = TextConfig().get_entity_types()


def find_and_format_entities(
    line, source="en", target="de", entity_types=ENTITY_TYPES, *glossaries, **options
):
    recognizer = EntityRecognizer(source, target, entity_types, **options)
    return [
        (entity.entity_type, recognizer.format_entity(entity, line))
        for entity in recognizer.find_entities(line, *glossaries)
    ]


@pytest.mark.parametrize(
    ("source", "target", "text", "entity_type", "expected"),
    [
        ("en", "fr", "$2.66", "money", "2,66 $"),
        ("en", "de", "1,250.5", "number", "1.250,5"),
        ("en", "ko", "1.4 billion", "number", "14억"),
        ("ko", "en", "250억", "number", "25 billion"),
        ("en", "de", "1 million", "number", "1 Million"),
        ("en", "de", "a $90-million plan", "money", "90 Millionen $"),
        ("de", "en", "10 000,50 €", "money", "€10,000.50"),
        ("en", "de", "2.5km", "measure", "2,5 km"),
        ("en", "de", "March 3rd, 2020", "date", "3. März 2020"),
        ("en", "ja", "3 March 2020", "date", "2020年3月3日"),
        ("en", "fr", "July 1", "date", "1er juillet"),
        ("en", "de", "12/25/2020", "date", "25.12.2020"),
        ("en", "de", "3/4/2020", "code", "3/4/2020"),
        ("en", "de", "version 2.10", "number", "2.10"),
        ("en", "de", "1.2.3", "code", "1.2.3"),
        ("en", "de", "007", "number", "007"),
        ("en", "de", "in 2014", "year", "2014"),
        ("en", "de", "3:30 pm", "time", "15:30"),
        ("en", "fa", "25", "number", "۲۵"),
        ("en", "de", "to NL0044455501.", "code", "NL0044455501"),
        (
            "en",
            "de",
            "(https://example.org/a_(b)?page=2).",
            "url",
            "https://example.org/a_(b)?page=2",
        ),
        ("en", "de", "a.b+c@example.org,", "email", "a.b+c@example.org"),
        ("en", "de", "Hello %1$s!", "code", "%1$s"),
        ("en", "de", "Hello {name}!", "code", "{name}"),
        ("qq", "de", "1,250.5", "number", "1,250.5"),
    ],
)
def test_entity_is_formatted_in_target_locale(source, target, text, entity_type, expected):
    assert find_and_format_entities(text, source, target) == [(entity_type, expected)]


@pytest.mark.parametrize("language", LANGUAGES[1:])
@pytest.mark.parametrize(
    "text", ["1,250,000.5", "1.4 billion", "€20.50", "25 km", "March 23, 2020", "May 2011"]
)
def test_formatted_entity_round_trips_in_every_language(language, text):
    ((entity_type, localized),) = find_and_format_entities(text, "en", language)
    assert find_and_format_entities(localized, language, "en") == [(entity_type, text)]


@given(st.text("0123456789 ,.:/-$%٣apmMarch", max_size=30), st.sampled_from(LANGUAGES))
def test_every_digit_is_inside_an_entity(line, language):
    recognizer = EntityRecognizer(language, "de", ENTITY_TYPES)
    entities = recognizer.find_entities(line)
    assert all(recognizer.format_entity(entity, line) for entity in entities)
    covered_positions = {
        position for entity in entities for position in range(entity.start, entity.end)
    }
    assert {position for position, char in enumerate(line) if char.isdigit()} <= covered_positions


def test_disabled_entity_type_falls_back_to_components():
    assert find_and_format_entities("on 3 May 2020", entity_types=["day", "month", "year"]) == [
        ("day", "3"),
        ("month", "Mai"),
        ("year", "2020"),
    ]
    assert find_and_format_entities("$2.66", entity_types=["number"]) == [("number", "2,66")]


def test_names_are_found_from_lists_territories_and_corpus():
    pairs = [("then Mr Kohl met the board", "dann traf Herr Kohl den Vorstand", [(2, 3)])]
    names = learn_names((source.split(), target.split(), links) for source, target, links in pairs)
    entity_types = ["person", "location", "product"]
    actual = find_and_format_entities(
        "Kohl met the board in Austria with an iPhone",
        entity_types=entity_types,
        names=names,
        name_lists={"product": {"iPhone": "iPhone"}},
    )
    assert actual == [("person", "Kohl"), ("location", "Österreich"), ("product", "iPhone")]
    parts = find_and_format_entities(
        "then Mr Jan B. Olaf Kohl Jr met", entity_types=PERSON_PART_TYPES, names=names
    )
    assert [entity_type for entity_type, _ in parts] == [
        "title",
        "first_name",
        "initials",
        "middle_name",
        "last_name",
        "suffix",
    ]
    assert parts[0] == ("title", "Herr")


def test_terms_match_whole_words_longest_first_outside_urls():
    glossary = Glossary(
        "term", {"prize": "Preis", "prize money": "Preisgeld", "US": "USA", "house": "Haus"}
    )
    actual = find_and_format_entities(
        "Prize money for us, the US, prizes at example.org/house",
        "en",
        "de",
        ENTITY_TYPES,
        glossary,
    )
    assert actual == [("term", "Preisgeld"), ("term", "USA"), ("url", "example.org/house")]


def test_only_aligned_entities_of_one_type_and_value_are_paired():
    source = [
        Entity("number", 0, 1, 5),
        Entity("number", 2, 3, 6),
        Entity("url", 4, 5, "u"),
        Entity("number", 6, 7, 8),
    ]
    target = [
        Entity("number", 0, 1, 6),
        Entity("number", 2, 3, 5),
        Entity("code", 4, 5, "u"),
        Entity("number", 6, 7, 8),
    ]
    pairs = cross_validate_entities(source, target, [(0, 2), (2, 0), (4, 4), (6, 5)])
    assert pairs == [(source[0], target[1]), (source[1], target[0])]


def test_placeholder_preserves_adjacent_spacing():
    tokens = Tokenizer("en")("($5)€6 x")
    result = substitute_placeholders(tokens, [(1, 3, "⦅a⦆"), (4, 6, "⦅b⦆")])
    assert detokenize(result.tokens) == "(⦅a⦆)⦅b⦆ x"
    assert result.new_indices == [0, 1, 1, 2, 3, 3, 4]


@pytest.mark.parametrize(
    ("language", "formal", "informal", "neutral"),
    [
        ("de", "Können Sie mir helfen?", "Kannst du mir helfen?", "Sie schläft."),
        ("fr", "Pouvez-vous m'aider ?", "Peux-tu m'aider ?", "Il a un rendez-vous chez lui."),
        ("es", "¿Puede usted ayudarme?", "¿Puedes ayudarme?", "Hace frío."),
        ("it", "Come sta Lei?", "Puoi aiutarmi?", "Fa freddo."),
        ("nl", "Kunt u helpen?", "Kun je helpen?", "Het is koud."),
        ("pt", "O senhor pode ajudar?", "Tu podes ajudar?", "Está frio."),
        ("ja", "寒いですね。", "寒いね。", "東京"),
        ("ko", "춥네요.", "추워.", "서울"),
    ],
)
def test_politeness_is_classified_in_each_language(language, formal, informal, neutral):
    labels = [
        politeness.classify_politeness(text, language) for text in (formal, informal, neutral)
    ]
    assert labels == ["formal", "informal", "neutral"]

import json
import random
import re

import icu
import pytest
from mock_translators import build_syntax_injector, list_segments, translate_text_file

from nmtflow.utils.errors import UserError

CATALOGS = {
    "i18next": r"""{ "kept": {"a_one": "word {{count}}", "a_other" :"word {{count, number}} $t(a.b, {\"n\": 1})"},
	"list": ["word <1>word</1>", 1.50, 1e400, null, ""], "kept": "word\nword \"word\" {{- kept}}",
	"error": {"message": "word", "description": "word"}, "@handle": "word",
	"link": "https:\/\/kept.org\/a", "icon": "img/kept.png", "color": "#ff00aa"}""",
    "chrome": """{"a": {"message": "word $USER_name$ $1 $$", "description": "kept",
        "placeholders": {"user_name": {"content": "$1", "example": "kept"}}}}""",
    "arb": """{"a": "{n, plural, =0{word} other{# word {kept}}} word", "@@last_modified": "kept",
        "@a": {"description": "kept", "placeholders": {"n": {"type": "int"}}}}""",
    "formatjs": """[{"id": "kept", "description": {"text": "kept"},
        "defaultMessage": "word <link>word</link> {n, number, ::currency/EUR} '{kept}' <code>kept</code>"}]""",
    "vue": """{"c": " word {kept}", "a": "word | {n} word @:common.kept", "b": "<p>word &nbsp;<br>word & %{kept}</p>"}""",
}


@pytest.mark.parametrize("catalog", CATALOGS.values(), ids=CATALOGS)
def test_only_messages_change(catalog):
    catalog = "\ufeff" + catalog.replace("\n", "\r\n")
    assert translate_text_file("a.json", catalog) == catalog.replace("word", "WORD")
    assert translate_text_file("a.json", catalog, list) == catalog


def test_branches_are_separate_segments():
    catalog = '["{n, plural, one {A dog} other {# dogs of {name}}}", "It\'\'s <b>red</b> "]'
    assert list_segments("a.json", catalog) == ["A dog", "{} dogs of {}", "It's <g>red</g>"]


def test_arb_locale_is_the_target_language():
    actual = translate_text_file("a.arb", '{"@@locale": "en", "a": "b"}', languages=("en", "pt-BR"))
    assert actual == '{"@@locale": "pt_BR", "a": "B"}'


@pytest.mark.parametrize(
    ("catalog", "expected"),
    [('["é"]', '["É"]'), (r'["\u00e9"]', r'["\u00c9"]'), (r'["é \ud83d"]', r'["É \ud83d"]')],
)
def test_unicode_escapes_follow_the_source(catalog, expected):
    assert translate_text_file("a.json", catalog) == expected


@pytest.mark.parametrize(
    ("message", "translation", "expected"),
    [
        ("the {name}", "c'est l'{1}", "c'est l’{name}"),
        ("a", "{b} &lt;b&gt; $t(c) %s | 5 % 5 $", "｛b｝ ＜b> ＄t(c) ％s ｜ 5 % 5 $"),
        ("{n, plural, other {a}}", "# l'", "{n, plural, other {＃ l’}}"),
    ],
)
def test_translation_cannot_create_syntax(message, translation, expected):
    actual = translate_text_file("a.json", json.dumps([message]), lambda _: [translation])
    assert json.loads(actual) == [expected]


def test_random_icu_message_keeps_its_arguments():
    generator = random.Random(0)

    def generate_message(depth):
        choices = ["word", "it's", "{name}", "<b>word</b>", '"é"\n']
        if depth:
            branches = generate_message(depth - 1), generate_message(depth - 1)
            choices.append("{{kind, select, a {{{}}} other {{{}}}}}".format(*branches))
        return " ".join(generator.choices(choices, k=3))

    def count_arguments(message):
        values = [icu.Formattable("VALUE"), icu.Formattable("a")]
        return icu.MessageFormat(message).format(["name", "kind"], values).count("VALUE")

    for seed in range(100):
        message = generate_message(2)
        catalog = json.dumps({"key": message}, indent=generator.choice([None, 2]))
        assert translate_text_file("a.json", catalog, list) == catalog
        actual = json.loads(translate_text_file("a.json", catalog, build_syntax_injector(seed)))
        assert count_arguments(actual["key"]) == count_arguments(message)
        assert sorted(re.findall(r"[{}]|</?\w", actual["key"])) == sorted(
            re.findall(r"[{}]|</?\w", message)
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": "b" // comment\n}', "a.json, line 2, column 10: invalid JSON"),
        ("", "line 1, column 1"),
        ("[" * 100_000, "nested too deeply"),
        ('{"a": [{"type": 0, "value": "b"}]}', "compiled FormatJS messages"),
    ],
    ids=["comment", "empty", "deep", "compiled"],
)
def test_invalid_catalog_is_rejected(text, message):
    with pytest.raises(UserError, match=message):
        translate_text_file("a.json", text)

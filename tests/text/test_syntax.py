"""The syntax around text is intact, and the text is translated."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from word_for_word import WordForWordTranslator


@pytest.fixture(scope="module")
def translator():
    return WordForWordTranslator()


@pytest.mark.parametrize(
    "template",
    [
        *["## …", "- …", "* [x] …", "  12. …", "(iv) …", "b) …", "• …", "> > …", "| … | … |"],
        *["**…**", "_…_", "~~…~~", "***…***", "[…](a_(b)/c_d.md)", '![…](a.png "dog")', "[…][1]"],
        *["\x1b[1m…\x1b[0m", "[b][url=a]…[/url][/b]", "…\\n…", "… :-)", "… :dog_face:", "B. …"],
        "{count, plural, offset:1 =0 {…} one {…} other {…}}",
        "{g, select, male {…} other {{n, selectordinal, one {…} other {…}}}}",
        "  other {…}",
        "dogs = { $n ->\n    [one] …\n   *[other] …\n}",
        "    .title = …",
        "   *[other] …",
    ],
)
def test_syntax_around_a_sentence_is_intact(translator, template):
    assert translator.translate(template.replace("…", "A dog runs")) == template.replace(
        "…", "Ein Hund rennt"
    )
    assert not translator.has_searched_bytes()


@pytest.mark.parametrize(
    "code",
    [
        *[".NET", "[[red dog]]"],
        *["%s", "%2$-8.3lf", "%zu", "%(dog)r", "%<dog>d", "%{dog}", "%@", "%L1", "%<PRIu64>", "%%"],
        *[
            "{0:N2}",
            "{0,-10}",
            "{{ dog | upper }}",
            "${DOG}",
            "$dog",
            "$(DOG)",
            "%DOG%",
            "{ $dog }",
        ],
        *["{ -dog }", "{n, number, integer}", "`dog. <b>Man`", "``a ` dog``", "__dog__", "--dog"],
        *["<Enter>", "<file name>", "<Ctrl>", "@dog", "#dog", "AT&T", "file_name"],
        *["Ctrl+Shift+P", "dog.txt", "park/red-dog.tar.gz", "dog.runs()", "dog.park.name", "C++"],
        *[".gitignore", "C#", "$t(dog)", "@:park.dog"],
        *[":dog", "/home/dog/file.txt", "~/dog", "C:\\new\\dog"],
    ],
)
def test_code_is_copied_as_a_word(translator, code):
    assert translator.translate(f"A man sees {code} and runs.") == (
        f"Ein Mann sieht {code} und rennt."
    )
    assert not translator.has_searched_bytes()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A **red** [dog](dog.md) runs", "Ein [Hund](dog.md) **rot** rennt"),
        ('A man <x id="1"/> runs', 'Ein Mann <x id="1"/> rennt'),
        ("{n, plural, one {# dog} other {# dogs}}", "{n, plural, one {# Hund} other {# Hunde}}"),
        ("_File", "_Datei"),
        ("Wo_man", "_Frau"),
        ("Red &amp;dog", "Hun&amp;d rot"),
        ("&Open %s file...", "&Öffnen %s Datei..."),
        ("The man sees\na dog and the\nwoman.", "Der Mann sieht\nein Hund und\nder Frau."),
        (
            "A dog runs.\nA man runs\r\n\r\n- A dog",
            "Ein Hund rennt.\nEin Mann rennt\r\n\r\n- Ein Hund",
        ),
    ],
)
def test_syntax_inside_a_sentence_follows_its_words(translator, line, expected):
    assert translator.translate(line) == expected


@pytest.mark.parametrize(
    ("line", "segment_count"),
    [
        ("The man sees\na dog and the\r\n  woman.", 1),
        ("The man sees a dog and the woman runs in\nHyde Park.", 1),
        ("red dog\nred man", 2),
        ("File name: %s\nfile: %s", 2),
        ("A red dog\nThe man runs.", 2),
    ],
)
def test_only_line_breaks_inside_a_sentence_are_joined(translator, line, segment_count):
    assert translator.translate(line).count("\n") == line.count("\n")
    assert len(translator.searched_ids) == segment_count


def test_accelerator_is_appended_to_a_label_without_keys():
    assert WordForWordTranslator(("en", "zh")).translate("_File", {"file": "文件"}) == "文件(_F)"


def test_leading_date_is_not_a_list_marker():
    assert WordForWordTranslator(("de", "en")).translate("3. März 2020") == "March 3, 2020"


FRAGMENTS = [
    *["dog", "The man", " ", " ", ". ", "\n", "\u00ad", "\u0301", "5", '"', "(", ")", "Я", "\t"],
    *["👍", "✓", "**", "_", "`", "[", "](a)", "<b>", "</b>", "&amp;", "- ", "%s", "{", "}", "#"],
    "{n, plural, one {",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_symbols_and_syntax_characters_are_never_lost_or_repeated(translator, line):
    (best,) = translator.list_translations(line, alignment=True)
    expected, actual = Counter(line), Counter(best.text)
    assert {char: actual[char] for char in "👍✓Я*_`{}#%\n"} == {
        char: expected[char] for char in "👍✓Я*_`{}#%\n"
    }
    assert best.text == translator.translate(line)
    for source_span, target_span in best.alignment:
        assert line[slice(*source_span)] and best.text[slice(*target_span)]


@pytest.mark.parametrize("line", [" runs {dog}", "  runs {dog} runs {red}", "\truns {{dog}}"])
def test_variable_after_an_indented_word_is_not_a_branch(translator, line):
    assert translator.translate(line).lower() == line.replace("runs", "rennt")


def test_numbered_tags_are_projected(translator):
    assert translator.translate("A <0>red</0> dog <1/> runs") == "Ein Hund <0>rot</0> <1/> rennt"


@pytest.mark.parametrize("term", ["AT&T", "dog.txt", "Ctrl+S"])
def test_glossary_term_takes_priority_over_verbatim_syntax(translator, term):
    assert translator.translate(f"A man sees {term}", {term: "Xy"}) == "Ein Mann sieht Xy"


def test_text_after_a_selector_is_not_capitalized(translator):
    assert translator.translate("A man has {n, plural, other {# dogs}} in the park.") == (
        "Ein Mann hat {n, plural, other {# Hunde}} im der Park."
    )

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from nmtflow.corpus.annotations import TAG_PATTERN
from nmtflow.text.aligned_text import AlignedText, AlignedWord
from nmtflow.text.delimiters import balance_delimiters, infer_quote_style
from nmtflow.text.markup import strip_markup

WORDS = st.sampled_from(["a ", "dog", " ", "&amp; ", '<x id="1"/>', "<br/>", "b c "])
MARKUP = st.recursive(
    WORDS,
    lambda inner: st.tuples(st.sampled_from(["", "b", "i", "p"]), st.lists(inner, max_size=4)).map(
        lambda part: f"<{part[0]}>{''.join(part[1])}</{part[0]}>" if part[0] else "".join(part[1])
    ),
)


def build_aligned_text(source, target, source_indices):
    """Return `target` with its word i aligned to word `source_indices[i]` of `source`."""
    spans = [
        [match.span() for match in re.finditer(r"\w+|\S", text)] or [(0, 0)]
        for text in (source, target)
    ]
    links = zip(spans[1], source_indices, strict=True)
    return AlignedText(
        target, [AlignedWord(span, spans[0][index % len(spans[0])], 1.0) for span, index in links]
    )


def test_tags_are_projected_onto_aligned_words():
    source = strip_markup('a <b>red <i>car</i></b> &amp; <x id="1"/>me<br>')
    result = source.restore_translation(
        build_aligned_text(source.text, "moi & une voiture rouge", [4, 3, 0, 2, 1])
    )
    assert TAG_PATTERN.sub("", result.text) == "moi &amp; une voiture rouge"
    assert "<b><i>voiture</i> rouge</b>" in result.text
    assert result.text.endswith("<br>")


def test_adjacent_standalone_tags_separate_words():
    assert strip_markup("one<x/><x/>two.<x/>Three").text == "one two.\x1eThree"


@given(MARKUP, st.lists(st.integers(0, 20), min_size=1, max_size=8))
def test_element_tree_is_preserved_for_any_alignment(line, source_indices):
    source = strip_markup(line)
    target = " ".join(
        ["w", "&" if source.escaped_characters else "v"][index % 2] for index in source_indices
    )
    result = source.restore_translation(
        build_aligned_text(source.text, target, source_indices)
    ).text

    def list_element_paths(text):
        tree = etree.fromstring(f"<root>{text}</root>")
        return sorted(
            (node.tag, *(parent.tag for parent in node.iterancestors())) for node in tree.iter()
        )

    assert list_element_paths(result) == list_element_paths(line)


@pytest.mark.parametrize(
    ("language", "target", "source_indices", "expected"),
    [
        ("de", 'Er sagte " ja " laut', [0, 1, 2, 3, 4, 5], "Er sagte „ja“ laut"),
        ("fr", 'Il dit "oui"', [0, 1, 2, 3, 4], "Il dit «\u00a0oui\u00a0»"),
        ("de", "22»0 ja laut", [0, 1, 1, 3, 5], "22, 0 „ja“ laut"),
        ("de", "Er sagte ja laut", [0, 1, 3, 5], "Er sagte „ja“ laut"),
        ("de", "Er „sagte ja) laut", [0, 2, 1, 3, 4, 5], "Er sagte „ja“ laut"),
    ],
)
def test_quotes_are_balanced_in_target_style(language, target, source_indices, expected):
    source = 'He said "yes" loudly'
    assert (
        balance_delimiters(
            source,
            (0, len(source)),
            build_aligned_text(source, target, source_indices),
            language,
            infer_quote_style(language, ""),
        ).text
        == expected
    )


def test_quote_is_unchanged_if_source_is_unbalanced():
    source = '"It goes on'
    assert (
        balance_delimiters(
            source,
            (0, len(source)),
            build_aligned_text(source, "„Es geht", [0, 1, 2]),
            "de",
            ("„", "“"),
        ).text
        == "„Es geht"
    )

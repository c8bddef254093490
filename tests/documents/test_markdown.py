import random
import re

import pytest
from markdown_it import MarkdownIt
from mock_translators import build_syntax_injector, list_segments, translate_text_file

REFERENCE_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
DOCUMENT = """\
---
title: Kept as is
---

# 1. «a» {#anchor}

«b» *«a»* __«b»__ ~~«a»~~ `kept` $x_1$ [«a»](url "«b»") <https://kept.org> https://kept.org/a_b

«a» É «b»
===

> [!NOTE]
> «a»[^note]
> - [ ] «b» <kbd>kept</kbd> <b>«a»</b>
>   1. «a»\\
>      «b»

| «a» | `kept\\|` |
|---|:-:|
| «a» \\| «b» | «a»<br>«b» |

[![«a»](image.png '«b»')](url) [«a»][ref] [`kept`] {{ kept | kept }} :smile:

```python
kept = 1
```

    kept

> <div title="«a»">
> «b» <code>kept</code>
> </div>

<!-- kept -->

:::tip
«a»
:::

!!! note
    «b»

«a»
: «b»

[ref]: url "«a»"
[`kept`]: url
[^note]: «b»
"""


def fill_document(document, convert):
    return re.sub("«(.)»", lambda match: convert(f"word {match[1]}"), document)


def translate_markdown(text, translation):
    return translate_text_file("a.md", text, lambda lines: [translation] * len(lines))


def list_elements(text):
    """Return the sorted tags of the HTML for `text`, without the translated attributes."""
    page = re.sub(r' (alt|title)="[^"]*"', "", REFERENCE_PARSER.render(text))
    page = re.sub(r"<(/?)del>", r"<\1s>", page)
    return sorted(re.findall(r"<[^<>]*>", page))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_only_text_changes(newline):
    document = "\ufeff" + DOCUMENT.replace("\n", newline)
    actual = translate_text_file("a.md", fill_document(document, str))
    assert actual == fill_document(document, str.upper)


def test_wrapped_paragraph_is_one_segment_and_is_wrapped_again():
    text = "> - The man sees a **very red** dog in the park and\n>   the woman sees `a b`.\n"
    assert list_segments("a.md", text) == [
        "The man sees a <g>very red</g> dog in the park and the woman sees {}."
    ]
    assert translate_markdown(text, f"{'Wort ' * 9}- 1. <g1>a</g1> {{5}} {'Wort ' * 3}") == (
        "> - Wort Wort Wort Wort Wort Wort Wort Wort\n>   Wort - 1. **a** `a b` Wort Wort Wort\n"
    )


def test_alt_text_is_not_part_of_the_sentence():
    assert list_segments("a.md", "![Logo](a) Press ![the icon](b) now") == [
        "<g>Logo</g>",
        "<g>the icon</g>",
        "<x/> Press {} now",
    ]


def test_shortcut_reference_keeps_its_label():
    actual = translate_text_file("a.md", "[dog], [dog][] and [1.0]\n\n[dog]: a\n[1.0]: b\n")
    assert actual == "[DOG][dog], [DOG][dog] AND [1.0]\n\n[dog]: a\n[1.0]: b\n"


@pytest.mark.parametrize(
    ("text", "translation", "expected"),
    [
        ("a", "2 * 3 [1] snake_case &amp; 5 $", "2 * 3 [1] snake_case & 5 $"),
        ("a", "*b* &lt;i&gt;", r"\*b\* &lt;i>"),
        ("a", "1. b", r"1\. b"),
        ("a", "b\n\n# c", "b # c"),
        ("- a", "[x] b", r"- \[x\] b"),
        ("# a", "1. b #", "# 1. b &#35;"),
        ("a | b\n-|-", "c | d", "c \\| d | c \\| d\n-|-"),
        ("a | b\n-|-", "&lt;!--", "&lt;!-- | &lt;!--\n-|-"),
        ("a\n\n[ref]: b", "[ref]", "\\[ref\\]\n\n[ref]: b"),
        ("a[^1]\n\n[^1]: `b`", "c<x1/>(d)", "c[^1]\\(d)\n\n[^1]: `b`"),
        ("**a.** b", "<g0>甲。</g0>乙", "<strong>甲。</strong>乙"),
        ("`a` b `c`", "{0}{2}", "`a` `c`"),
    ],
)
def test_translation_is_escaped_where_it_would_be_syntax(text, translation, expected):
    assert translate_markdown(text, translation) == expected


def test_translation_without_valid_markdown_is_reported(caplog):
    assert translate_markdown("a <!-- b -->", "<x1/>c") == "a <!-- b -->"
    assert "Not translated" in caplog.text


LINE_PREFIXES = ["", "", "", "> ", "- ", "1. ", "  ", "# ", "> - ", "    "]
INLINE_FRAGMENTS = [
    *"word word word é *a* **b** _c_ `d` [e](u) [ref] ![f](u) <b>g</b> \\* &amp; [ * |".split(),
    *['[h][ref] [i](u "j")', "***k** l*", "<http://a.b>"],
]
BLOCK_FRAGMENTS = ["", "", "\n---", "\na | b\n-|-", "```", "\n<div>", "\n[ref]: u\n", "===", "m  "]


@pytest.mark.parametrize("seed", range(4))
def test_random_document_keeps_its_structure(seed):
    generator = random.Random(seed)
    for _ in range(60):
        lines = [
            generator.choice(BLOCK_FRAGMENTS)
            if generator.random() < 0.4
            else generator.choice(LINE_PREFIXES) + " ".join(generator.sample(INLINE_FRAGMENTS, 3))
            for _ in range(6)
        ]
        text = "\n".join(lines).replace("\n", generator.choice(["\n", "\r\n"]))
        assert translate_text_file("a.md", text, list) == text
        translation = translate_text_file("a.md", text, build_syntax_injector(seed))
        assert list_elements(translation) == list_elements(text), (text, translation)

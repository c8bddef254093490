import random
import re

import pysubs2
import pytest
from mock_translators import build_syntax_injector, list_segments, translate_text_file

from nmtflow.documents.document import translate_file_content
from nmtflow.utils.errors import UserError

WEBVTT = """\ufeffWEBVTT - kept
Language: en

STYLE
::cue(b) { color: red }

NOTE kept
kept

kept identifier
00:01.000 --> 00:02.000 align:start line:10%
<v Kept Name>«one &amp; <c.red>two</c>.»</v>

00:00:03.000 --> 00:00:04.000
- «one?»
- <i>«two» <00:00:03.500>«three.»</i>

00:05.000 --> 00:06.000
{"kept": "metadata"}
"""
SRT = """\ufeff1
00:00:01,000 --> 00:00:02,000 X1:1 X2:2 Y1:1 Y2:2
{\\an8}<font color="#ff0000">«one < two.»</font>

2
0:0:3.5 --> 0:0:4.5\x20
<i>- «one.»</i>

♪ «two» ♪
3
00:00:05,000 --> 00:00:06,000

00:00:07,000 --> 00:00:08,000
«one.»"""


def build_srt(*payloads, gap_seconds=0):
    return "".join(
        f"{index + 1}\n00:{index:02}:{gap_seconds:02},000 --> 00:{index + 1:02}:00,000\n{payload}\n\n"
        for index, payload in enumerate(payloads)
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("file_name", "document"), [("a.vtt", WEBVTT), ("a.srt", SRT)])
def test_only_text_changes(file_name, document, newline):
    document = document.replace("\n", newline)
    expected = re.sub("one|two|three", lambda match: match[0].upper(), document)
    assert translate_text_file(file_name, document) == expected


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [
        (["The man\nsees", "a dog.", "It runs."], ["The man sees a dog.", "It runs."]),
        (["I saw", "John today."], ["I saw John today."]),
        (["Chapter One", "It was late."], ["Chapter One", "It was late."]),
        (["- Who\n- me and", "you"], ["Who", "me and you"]),
        (["[door opens]\nJOHN: Hello\nMARY: Hi"], ["[door opens]", "JOHN: Hello", "MARY: Hi"]),
        (["<i>a b</i>\n<i>c</i>", "<i>d.</i>"], ["<g>a b c d.</g>"]),
        (["a"] * 9, ["a a a a a a a a", "a"]),
    ],
)
def test_lines_of_a_sentence_form_one_segment(payloads, expected):
    assert list_segments("a.srt", build_srt(*payloads)) == expected


def test_sentence_does_not_continue_after_a_pause():
    assert list_segments("a.srt", build_srt("a", "b", gap_seconds=5)) == ["a", "b"]


@pytest.mark.parametrize(
    ("payloads", "translation", "expected"),
    [
        (["aa aa\naa aa", "aa"], "b1 b2 b3 b4 b5", ["b1 b2\nb3 b4", "b5"]),
        (["aaaaaa,", "aaaaaaa"], "bbb b, b b bb ?", ["bbb b,", "b b bb ?"]),
        (["aa,", "aa"], "一二。三四", ["一二。", "三四"]),
        (["a\na", "a"], "b", ["b", "b"]),
        (["<i>a\na</i>"], "<g0>b c</g0>", ["<i>b\nc</i>"]),
        (["<i>a</i>\n<i>a</i>"], "<g0>b c</g0>", ["<i>b</i>\n<i>c</i>"]),
        (["a <b>a</b>", "a a"], "b <g1>c d</g1> e", ["b <b>c</b>", "<b>d</b> e"]),
        (["a"], "&lt;i&gt; {\\an8}\n\n--&gt;", ["＜i> ｛\\an8}  →"]),
        (["a"], "", ["a"]),
    ],
)
def test_translation_is_distributed_over_cues_and_lines(payloads, translation, expected):
    actual = translate_text_file("a.srt", build_srt(*payloads), lambda _: [translation])
    assert actual == build_srt(*expected)


def test_legacy_encoding_is_converted_to_utf_8():
    data = build_srt("Un café très léger.").encode("cp1252")
    actual = translate_file_content("a.srt", data, lambda _: ["Żółw"], ("fr", "pl"))
    assert actual == build_srt("Żółw").encode()


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("a.srt", "Plain text", "a.srt, line 1: text precedes the first timing line"),
        ("a.srt", build_srt("a", "b").replace("--> 00:02", "-> 00:02"), "line 6: .* not a valid"),
        ("a.vtt", build_srt("a"), "line 1: a WebVTT file must start with WEBVTT"),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> end\na", "line 3: .* not a valid timing line"),
    ],
)
def test_malformed_file_is_rejected(file_name, text, message):
    with pytest.raises(UserError, match=message):
        translate_text_file(file_name, text)


LINES = ["one two", "Three four.", "- five,", "<i>six seven</i>", "a <b>b</b> c", "♪", "<i>x", "%s"]


@pytest.mark.parametrize("subtitle_format", ["srt", "vtt"])
def test_random_file_keeps_its_cues(subtitle_format):
    def describe_cues(text):
        events = pysubs2.SSAFile.from_string(text, subtitle_format)
        return [(event.start, event.end, bool(event.plaintext.strip())) for event in events]

    generator = random.Random(0)
    for seed in range(100):
        payloads = ["\n".join(generator.sample(LINES, generator.randint(1, 3))) for _ in range(5)]
        text, file_name = build_srt(*payloads), f"a.{subtitle_format}"
        if subtitle_format == "vtt":
            text = "WEBVTT\n\n" + text.replace(",000", ".000")
        assert translate_text_file(file_name, text, list) == text
        # pysubs2 reads any line with two timestamps as a timing line.
        fragments = ["-->", "<u>", "{\\an8}", "\n", "\n\n", "\r", "&", "语"]
        translation = translate_text_file(file_name, text, build_syntax_injector(seed, fragments))
        assert describe_cues(translation) == describe_cues(text)
        assert translation.count("\n\n") == text.count("\n\n")
        assert translation.count("-->") == text.count("-->")
        assert "<u>" not in translation

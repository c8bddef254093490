import csv
import io
import json
import zipfile
from xml.sax.saxutils import escape

import pytest
from project import write_corpus
from xopen import xopen

from nmtflow.config.data import ReaderConfig
from nmtflow.corpus.locate import locate_corpus_files
from nmtflow.corpus.read import read_units
from nmtflow.corpus.terms import read_names, read_terms
from nmtflow.utils.errors import UserError

PAIRS = [
    ("The girl’s café costs €5, they say.", "Das Café des Mädchens kostet 5 €, heißt es."),
    ('"Yes"; R&D < 3', "„Ja“; FuE < 3"),
    ("Greetings from the south", "Schöne Grüße aus dem Süden"),
]


def read_usable_pairs(path, source_language="en", target_language="de", **settings):
    units = read_units(
        locate_corpus_files(path, source_language, target_language),
        source_language,
        target_language,
        ReaderConfig(**settings),
    )
    return [unit[:2] for unit in units if not unit.drop_reason]


def format_table(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def format_tmx(units):
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4"><body>\n{units}</body></tmx>'
    )


def format_tmx_unit(source, target, attributes=""):
    sides = f'<tuv xml:lang="EN-us"><seg>{source}</seg></tuv><tuv xml:lang="de_DE"><seg>{target}</seg></tuv>'
    return f"<tu {attributes}>{sides}</tu>\n"


def format_xliff1(units, languages='source-language="en-GB" target-language="DE"'):
    namespace = "urn:oasis:names:tc:xliff:document:1.2"
    return f'<xliff xmlns="{namespace}" xmlns:sdl="sdl"><file {languages}><body>{units}</body></file></xliff>'


def format_xliff2(segments):
    namespace = "urn:oasis:names:tc:xliff:document:2.0"
    return f'<xliff xmlns="{namespace}" srcLang="en" trgLang="de"><file><unit>{segments}</unit></file></xliff>'


XML_ESCAPED_PAIRS = [(escape(source), escape(target)) for source, target in PAIRS]
XLIFF_PAIRS = [
    f"<source>{source}</source>\n<target>{target}</target>" for source, target in XML_ESCAPED_PAIRS
]
JSON_QUOTED_PAIRS = [[json.dumps(side, ensure_ascii=False) for side in pair] for pair in PAIRS]
FILE_CONTENTS = {
    "raw.tsv": "".join(f"{source}\t{target}\n" for source, target in PAIRS),
    "excel.txt": format_table([("English", "German"), *PAIRS], "\t"),
    "bare.csv": format_table(PAIRS, ","),
    "semicolons.csv": format_table(
        [("Export of May", ""), (), ("DE-de", "EN-us"), *(pair[::-1] for pair in PAIRS), ("", "")],
        ";",
    ),
    "title.csv": format_table([("My glossary",), *PAIRS], ","),
    "columns.CSV": format_table([("id", "Source", "Target"), *((1, *pair) for pair in PAIRS)], ","),
    "flat.jsonl": "".join(
        f'{{"id": 1, "de": {target}, "en": {source}}}\n\n' for source, target in JSON_QUOTED_PAIRS
    ),
    "nested.jsonl": "".join(
        f'{{"translation": {{"en": {source}, "de": {target}}}}}\n'
        for source, target in JSON_QUOTED_PAIRS
    ),
    "array.json": json.dumps([{"de": target, "en": source} for source, target in PAIRS], indent=1),
    "memory.tmx": format_tmx("".join(format_tmx_unit(*pair) for pair in XML_ESCAPED_PAIRS)),
    "one.xlf": format_xliff1(
        "".join(f"<trans-unit>{pair_xml}</trans-unit>" for pair_xml in XLIFF_PAIRS)
    ),
    "two.xliff": format_xliff2(
        "".join(f"<segment>{pair_xml}</segment>" for pair_xml in XLIFF_PAIRS)
    ),
    "messages.po": "".join(
        f"msgid {source}\nmsgstr {target}\n\n" for source, target in JSON_QUOTED_PAIRS
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", [*FILE_CONTENTS, "lines"])
def test_every_format_encoding_and_newline_yields_the_same_pairs(tmp_path, name, newline, encoding):
    sides = {
        f"lines.{code}": "".join(f"{pair[index]}\n" for pair in PAIRS)
        for index, code in enumerate(["EN", "de-DE.txt"])
    }
    for file, text in (FILE_CONTENTS | sides).items():
        (tmp_path / file).write_text(text, encoding, newline=newline)
    assert read_usable_pairs(tmp_path / name) == PAIRS


@pytest.mark.parametrize("suffix", ["gz", "xz", "zst", "bz2"])
def test_compressed_file_is_read_and_truncated_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"memory.tmx.{suffix}"
    with xopen(path, "wt", encoding="utf-8", threads=0) as file:
        file.write(FILE_CONTENTS["memory.tmx"])
    assert read_usable_pairs(path) == PAIRS
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="corrupt or truncated"):
        read_usable_pairs(path)


def test_moses_zip_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "de-en.txt.zip", "w") as archive:
        archive.writestr("README", "About")
        archive.writestr("Books.de-en.ids", "1")
        for side, code in enumerate(["en", "de"]):
            archive.writestr(f"Books.de-en.{code}", "".join(f"{pair[side]}\n" for pair in PAIRS))
    assert read_usable_pairs(tmp_path / "de-en.txt.zip") == PAIRS


def test_only_line_feed_ends_a_line(tmp_path):
    pairs = [("a\rb", "x"), ("c", "y\u2028z"), ("d\x85e\ff", "w"), ("g\th ||| i", "v")]
    expected = [("a b", "x"), ("c", "y z"), ("d e f", "w"), ("g h ||| i", "v")]
    assert read_usable_pairs(write_corpus(tmp_path / "train", pairs)) == expected


def test_line_count_mismatch_reports_both_counts(tmp_path):
    prefix = write_corpus(tmp_path / "news", PAIRS)
    (tmp_path / "news.de").write_text("1\n2\n3\n\n\n")
    assert len(read_usable_pairs(prefix)) == 3
    (tmp_path / "news.de").write_text("1\n2\n3\n4\n")
    with pytest.raises(UserError, match=r"news\.de has 4 lines but .*news\.en has 3\."):
        read_usable_pairs(prefix)


def test_few_undecodable_lines_are_dropped_and_many_raise_error(tmp_path):
    prefix = write_corpus(
        tmp_path / "big", [(f"row {index}", f"Größe {index}") for index in range(3000)]
    )
    german = (tmp_path / "big.de").read_bytes()
    (tmp_path / "big.de").write_bytes(german.replace(b" 7\n", b" \xff7\n"))
    pairs = read_usable_pairs(prefix)
    assert (len(pairs), pairs[7]) == (2999, ("row 8", "Größe 8"))
    (tmp_path / "big.de").write_bytes(german.replace(b"77\n", b"\xff\n"))
    with pytest.raises(UserError, match="Set `encoding`"):
        read_usable_pairs(prefix)


def test_xml_encoding_declaration_is_used(tmp_path):
    text = format_tmx(format_tmx_unit("a", "śledź, wąż")).replace("UTF-8", "ISO-8859-2")
    (tmp_path / "a.tmx").write_text(text, "iso-8859-2")
    assert read_usable_pairs(tmp_path / "a.tmx") == [("a", "śledź, wąż")]


def test_encoding_setting_overrides_detection(tmp_path):
    (tmp_path / "old.tsv").write_text("size\tGröße\n", "cp850")
    assert read_usable_pairs(tmp_path / "old.tsv", encoding="cp850") == [("size", "Größe")]


def test_inline_codes_become_generic_tags(tmp_path):
    segment_with_codes = '<bpt i="1">{\\b</bpt>Bold\n text<ept i="1">}</ept> <hi>and</hi><ph>&lt;img<sub>alt</sub>&gt;</ph>'
    (tmp_path / "a.tmx").write_text(
        format_tmx(format_tmx_unit(segment_with_codes, '<it pos="begin">x</it>Fett'))
    )
    assert read_usable_pairs(tmp_path / "a.tmx") == [
        ('<g id="1">Bold text</g> and<x id="2"/>', '<x id="1"/>Fett')
    ]
    (tmp_path / "b.xlf").write_text(
        format_xliff2(
            '<segment><source><pc id="7">a</pc><ph id="8"/></source><target>b</target></segment>'
        )
    )
    assert read_usable_pairs(tmp_path / "b.xlf") == [('<g id="7">a</g><x id="8"/>', "b")]


def write_tmx_with_entities(directory, declarations, source):
    text = format_tmx(format_tmx_unit(source, "c"))
    (directory / "a.tmx").write_text(text.replace("<tmx", f"<!DOCTYPE tmx [{declarations}]><tmx"))
    return directory / "a.tmx"


def test_internal_entities_and_control_references_are_read(tmp_path):
    path = write_tmx_with_entities(tmp_path, '<!ENTITY e "Acme">', "&e;" + "&#11;&#x1F;b" * 20_000)
    assert read_usable_pairs(path) == [("Acme" + " b" * 20_000, "c")]


def test_external_and_oversized_entities_are_rejected(tmp_path):
    (tmp_path / "other.txt").write_text("other")
    declaration = f'<!ENTITY e SYSTEM "{(tmp_path / "other.txt").as_uri()}">'
    with pytest.raises(UserError, match="Entity 'e' not defined"):
        read_usable_pairs(write_tmx_with_entities(tmp_path, declaration, "a &e;"))
    nested = "".join(f'<!ENTITY e{level + 1} "' + f"&e{level};" * 10 + '">' for level in range(7))
    with pytest.raises(UserError, match="size limit"):
        read_usable_pairs(write_tmx_with_entities(tmp_path, f'<!ENTITY e0 "x">{nested}', "&e7;"))


def test_xliff_2_code_points_are_decoded(tmp_path):
    segment = '<segment><source>a<cp hex="00A0"/>b</source><target>c</target></segment>'
    (tmp_path / "a.xlf").write_text(format_xliff2(segment))
    assert read_usable_pairs(tmp_path / "a.xlf") == [("a\xa0b", "c")]


@pytest.mark.parametrize(
    ("language", "rule", "expected"),
    [
        ("lv", "nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : n != 0 ? 1 : 2);", "01"),
        ("lv", "nplurals=3; plural=(n==0 ? 0 : n%10==1 && n%100!=11 ? 1 : 2);", "12"),
        ("ru", "", "02"),
        ("ja", "nplurals=1; plural=0;", "0"),
    ],
)
def test_po_plural_forms_are_paired_by_the_plural_rule(tmp_path, language, rule, expected):
    forms = "".join(f'msgstr[{index}] "{index}"\n' for index in range(3))
    (tmp_path / "a.po").write_text(
        f'msgid ""\nmsgstr "Plural-Forms: {rule}\\n"\n\nmsgid "a"\nmsgid_plural "b"\n{forms}'
    )
    assert read_usable_pairs(tmp_path / "a.po", "en", language) == list(
        zip("ab", expected, strict=False)
    )


@pytest.mark.parametrize(
    ("charset", "escapes"), [("UTF-8", '\\303"\n"\\244'), ("ISO-8859-1", "\\xe4")]
)
def test_po_byte_escapes_are_decoded_in_the_charset(tmp_path, charset, escapes):
    header = f'msgid ""\nmsgstr "Content-Type: text/plain; charset={charset}\\n"\n\n'
    (tmp_path / "a.po").write_text(header + f'msgid "\\\\101 \\42"\nmsgstr "B{escapes}r"\n')
    assert read_usable_pairs(tmp_path / "a.po") == [('\\101 "', "Bär")]


def test_json_array_is_read_across_chunks(tmp_path):
    pairs = [(f"row {index}", f"Zeile ], {index}") for index in range(5000)]
    (tmp_path / "a.json").write_text(json.dumps(pairs))
    assert read_usable_pairs(tmp_path / "a.json") == pairs


def format_sdl_unit(levels):
    def format_markers(word):
        return "".join(
            f'<mrk mtype="seg" mid="{index}">{word}{index}</mrk> ' for index in range(len(levels))
        )

    segment_definitions = "".join(
        f'<sdl:seg id="{index}" conf="{level}"/>' for index, level in enumerate(levels)
    )
    sides = f"<source>all</source><seg-source>{format_markers('s')}</seg-source><target>{format_markers('t')}</target>"
    return f"<trans-unit>{sides}<sdl:seg-defs>{segment_definitions}</sdl:seg-defs></trans-unit>"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sdlxliff", format_xliff1(format_sdl_unit(["Translated", "Draft"]))),
        (
            "a.xlf",
            format_xliff1(
                "<trans-unit><source>s0</source><target>t0</target><alt-trans><target>no</target></alt-trans></trans-unit>"
                '<trans-unit translate="no"><source>x</source><target>x</target></trans-unit>'
                '<trans-unit><source>s1</source><target state="needs-review-translation">t1</target></trans-unit>'
            ),
        ),
        (
            "a.mqxliff",
            format_xliff1(
                "".join(
                    f'<trans-unit xmlns:mq="MQXliff" mq:status="{status}"><source>s{index}</source><target>t{index}</target></trans-unit>'
                    for index, status in enumerate(["Proofread", "PreTranslated"])
                )
            ),
        ),
        ("a.po", 'msgid "s0"\nmsgstr "t0"\n\n#, fuzzy\nmsgid "s1"\nmsgstr "t1"\n'),
        ("b.po", 'msgid "s0"\nmsgstr "t0"\n\n#~ msgid "s1"\n#~ msgstr "t1"\n'),
    ],
)
def test_unconfirmed_segments_are_skipped_by_default(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_usable_pairs(tmp_path / name) == [("s0", "t0")]
    assert read_usable_pairs(tmp_path / name, unconfirmed=True) == [("s0", "t0"), ("s1", "t1")]
    assert read_usable_pairs(tmp_path / name, "de", "en") == [("t0", "s0")] or name.endswith(".po")


def test_newest_translation_can_be_preferred(tmp_path):
    dated_targets = [("new", "20240101T000000Z"), ("old", "20200101T000000Z")]
    (tmp_path / "a.tmx").write_text(
        format_tmx(
            "".join(
                format_tmx_unit("s", text, f'changedate="{date}"') for text, date in dated_targets
            )
        )
    )
    assert len(read_usable_pairs(tmp_path / "a.tmx")) == 2
    assert read_usable_pairs(tmp_path / "a.tmx", prefer_newest=True) == [("s", "new")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tmx", format_tmx(format_tmx_unit("a", "b"))[:-9], "a.tmx is not well-formed XML.*line"),
        (
            "a.tmx",
            format_tmx(format_tmx_unit("a", "b")).replace("de_DE", "fr"),
            "Languages found: EN-us, fr",
        ),
        ("a.csv", "1,a,b\n2,c,d\n", "set `columns`"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', "line 2: a quoted cell is not closed"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": ', "line 2: not JSON"),
        ("a.json", '[{"en": "a", "de": "b"}, {"en": ', "record 2: not JSON"),
        ("a.json", '[["a", "b"]] [["c", "d"]]', "data after the end of the array"),
        (
            "a.tmx",
            format_tmx(format_tmx_unit("<hi>" * 240 + "</hi>" * 240, "b")),
            "a.tmx, line 3: .*100 levels",
        ),
        (
            "a.po",
            'msgid ""\nmsgstr "Plural-Forms: nplurals=2; plural=n/0;"\n\nmsgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"',
            "Plural-Forms.* is invalid",
        ),
        ("a.po", 'msgid "a"\nnonsense\n', "line 2"),
        ("a.txt", "Yes, sir\nNo\nWell, well\nFine\n", "cannot identify the en and de columns"),
        ("a.xlsx", "", "Save the sheet as CSV"),
        ("a.tsv", "", "no usable sentence pair"),
    ],
)
def test_invalid_file_is_rejected_with_location_and_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read_usable_pairs(tmp_path / name)


def test_regional_variants_are_distinguished(tmp_path):
    for code in ("en", "pt", "pt_BR"):
        (tmp_path / f"a.{code}").write_text(code)
    assert read_usable_pairs(tmp_path / "a", "en", "pt-BR") == [("en", "pt_BR")]
    assert read_usable_pairs(tmp_path / "a", "en", "pt") == [("en", "pt")]


def test_term_base_yields_preferred_terms(tmp_path):
    note = '<termNote type="administrativeStatus">{}Term-admn-sts</termNote>'
    german = [("Wagen", "deprecated"), ("Pkw", "admitted"), ("Auto", "preferred")]
    term_groups = "".join(
        f"<tig><term>{term}</term>{note.format(status)}</tig>" for term, status in german
    )
    entry = f'<langSet xml:lang="en"><tig><term>car</term></tig></langSet><langSet xml:lang="de">{term_groups}</langSet>'
    (tmp_path / "a.tbx").write_text(f"<martif><termEntry>{entry}</termEntry></martif>")
    assert read_terms(tmp_path / "a.tbx", "en", "de") == {"car": "Auto"}


def test_name_list_copies_or_translates(tmp_path):
    (tmp_path / "places.txt").write_text("Munich\tMünchen\n\nWashington, D.C.\n", "utf-16")
    expected = {"Munich": "München", "Washington, D.C.": "Washington, D.C."}
    assert read_names(tmp_path / "places.txt", "en", "de") == expected

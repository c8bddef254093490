import gettext
import io
import re
import shutil
import subprocess

import polib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from mock_translators import uppercase_text

from nmtflow.config.data import ReaderConfig
from nmtflow.corpus.read import read_units
from nmtflow.documents.document import translate_document
from nmtflow.documents.html import translate_html
from nmtflow.utils.errors import UserError


def extract_segments(page):
    lines = []
    translate_html(page, lambda batch: lines.extend(batch) or batch)
    return [re.sub(r"\d+", "", line) for line in lines]


@pytest.fixture
def translate_file(tmp_path):
    def translate_content(
        content, document_format, translate=uppercase_text, languages=("en", "de"), **options
    ):
        path = tmp_path / "document"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        result = translate_document(
            path, "document", document_format, translate, languages, **options
        )
        return result if isinstance(content, bytes) else result.decode()

    return translate_content


def test_html_translation_changes_only_text():
    page = """<!DOCTYPE html>\r\n<HTML translate=no><head><title>{a}</title><meta name=description content='{b}'>
<style>p > a {{ color: red }}</style><script>if (a<b) say("<p>hello</p>")</script></head>
<!-- a remark --><P class=intro>\n  {a} <a HREF='x?a=1&b=2' title="{b}">{b}</a> &amp; <code>x &lt; y</code>\n
<p translate=no>brand<p>{a}<br/><img src=a.png alt="{a}"><pre>keep <b>this</b></pre>
<ul><li class="x notranslate">as is<li>{b} {{{{ user.name }}}}</ul><input name=q value="kept">&copy;"""
    assert translate_html(page.format(a="one", b="two"), uppercase_text) == page.format(
        a="ONE", b="TWO"
    )


def test_html_is_segmented_at_blocks_and_menu_links():
    assert extract_segments("<p>The <b>red</b>\n   door of <code>a</code>.<br>Next</p>") == [
        "The <g>red</g> door of {}.",
        "Next",
    ]
    assert extract_segments("<nav><a>Home</a> | <a>About</a></nav>") == [
        "<g>Home</g> |",
        "<g>About</g>",
    ]
    assert extract_segments("<p>See <a>this</a> and <a>that</a></p>") == [
        "See <g>this</g> and <g>that</g>"
    ]


@pytest.mark.parametrize(
    "page",
    [
        "<div translate=no>keep <span translate=yes>{a}</span> keep <b title=keep>keep</b></div>{a}",
        "<div class=notranslate><p translate>{a}<p>keep</div><code translate=YES>{a}</code>",
        "<p translate=no>keep<div>{a}</div><p translate=no>keep<hr>{a}",
        "<ul><li translate=no><p>keep<ul><li>keep</ul>keep<li>{a}</ul>",
        "<dl><dt translate=no>keep<dd>{a}<dd translate=no>keep<dt>{a}</dl>",
        "<table><tr><th translate=no>keep<td>{a}<tr translate=no><td>keep<tbody><tr><td>{a}</table>",
        "<table><tr><td translate=no><table><tr><td>keep</table>keep<td>{a}</table>",
        "<div translate=no>keep</span>keep</div>{a}",
        "<textarea placeholder='{a}'><p>keep</textarea><svg aria-label='{a}'><text>keep</text></svg>",
        "<title>{a} &lt; {a}</title><script></script>{a}",
    ],
)  # fmt: skip
def test_html_translate_attribute_follows_the_element_tree(page):
    assert translate_html(page.format(a="one"), uppercase_text) == page.format(a="ONE")


def test_no_word_is_added_around_untranslated_text(translate_file):
    assert extract_segments("<p translate=no>a <b translate=yes>b</b> c<p>d <svg></svg>") == [
        "<g>b</g>",
        "d",
    ]
    source = "a <mrk translate='yes'>b</mrk>."
    document = f"<xliff><file><unit translate='no'><segment><source>{source}</source></segment></unit></file></xliff>"
    result = translate_file(document, "xliff", lambda lines: [f"x {line}" for line in lines])
    assert "<target>a <mrk translate='yes'>x b</mrk>.</target>" in result


def test_html_title_and_attributes_are_parsed_as_in_a_browser():
    page = "<title>a <!-- b</title><img alt='c&copy=2 &copy d'>"
    expected = "<title>A &lt;!-- B</title><img alt='C&amp;COPY=2 © D'>"
    assert translate_html(page, uppercase_text) == expected


def test_html_option_keeps_its_submitted_value():
    page = '<option selected>\n dark  "red"<option value=b>blue</option><option translate=no>x'
    assert translate_html(page, uppercase_text) == (
        '<option selected value="dark &quot;red&quot;">\n DARK "RED"'
        "<option value=b>BLUE</option><option translate=no>x"
    )


@pytest.mark.parametrize(
    ("language", "root", "expected"),
    [
        ("ar", "<html lang='en' dir=ltr><body dir=ltr>", '<html lang="ar" dir="rtl"><body dir="rtl">'),
        ("heb", "<HTML><body>", '<HTML lang="he" dir="rtl"><body>'),
        ("pt_BR", "<html dir=rtl xml:lang=ar>", '<html dir="ltr" xml:lang="pt-BR" lang="pt-BR">'),
        ("de", "<q lang=fr>", "<q lang=fr>"),
    ],
)  # fmt: skip
def test_html_root_declares_the_target_language(translate_file, language, root, expected):
    assert translate_file(f"{root}a", "html", languages=("en", language)) == f"{expected}A"


def test_branch_of_icu_message_is_not_a_variable():
    assert extract_segments("{n, plural, one {dog} other {dogs of {name}}}") == [
        "{n, plural, one {dog} other {dogs of {}}}"
    ]


def test_markup_in_translation_is_escaped():
    def inject_markup(lines):
        return ['"><script>&'] * len(lines)

    escaped = "&quot;&gt;&lt;script&gt;&amp;"
    assert (
        translate_html("<img alt=x><p>y", inject_markup)
        == f'<img alt="{escaped}"><p>"{escaped[6:]}'
    )


HTML_FRAGMENTS = ["<p>", "</p>", "<b>", "</b>", "<a href='x'>", "</a>", "<br>", "<code>", "</code>", "<!--c-->", "<script>", "</script>", "<", ">", "&", "&amp;", "&nbsp;", " ", "\n", "word", "{0}", "%s", "</>", "<![x", "<i", "😀"]  # fmt: skip


@given(st.lists(st.sampled_from(HTML_FRAGMENTS), max_size=12).map("".join))
def test_identity_translation_preserves_any_html(page):
    assert translate_html(page, list) == page


@pytest.mark.parametrize(
    ("head", "encoding"),
    [("\ufeff", "utf-16-be"), ("\ufeff", "utf-8"), ("<meta charset=iso-8859-1>", "latin-1")],
)
def test_document_encoding_is_preserved(translate_file, head, encoding):
    result = translate_file(
        f"{head}<p>door</p>".encode(encoding), "html", lambda lines: ["Tür 门"] * len(lines)
    )
    assert result == f"{head}<p>Tür 门</p>".encode(encoding, "xmlcharrefreplace")


SUGGESTED_TARGET_TAG = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'


def build_xliff(units, languages='source-language="en-US" target-language="de-DE"'):
    return f"<?xml version='1.0'?>\n<xliff version='1.2'><file {languages}><body>{units}</body></file></xliff>"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\n <source>a &amp; b</source>\n <note>n</note>", f"\n <source>a &amp; b</source>\n {SUGGESTED_TARGET_TAG}A &amp; B</target>\n <note>n</note>"),
        ("<source>a</source><target state='new'/>", f"<source>a</source>{SUGGESTED_TARGET_TAG}A</target>"),
        ("<source>a</source><target state='new'>a</target>", f"<source>a</source>{SUGGESTED_TARGET_TAG}A</target>"),
        ("<source>a</source><target>done</target>", None),
        ("<source>a <bpt id='1'>&lt;b></bpt>b<ept id='1'>&lt;/b></ept> <ph id='2'>name</ph></source>", f"{{}}{SUGGESTED_TARGET_TAG}A <bpt id='1'>&lt;b></bpt>B<ept id='1'>&lt;/b></ept> <ph id='2'>name</ph></target>"),
        ("<source><![CDATA[<p class='x'>a</p>]]></source>", f"{{}}{SUGGESTED_TARGET_TAG}<![CDATA[<p class='x'>A</p>]]></target>"),
        ("<source>a <mrk mtype='protected'>b</mrk></source>", f"{{}}{SUGGESTED_TARGET_TAG}A <mrk mtype='protected'>b</mrk></target>"),
        ("<source>a b</source><seg-source><mrk mtype='seg' mid='1'>a</mrk> <mrk mtype='seg' mid='2'>b</mrk></seg-source>", f"{{}}{SUGGESTED_TARGET_TAG}<mrk mtype='seg' mid='1'>A</mrk> <mrk mtype='seg' mid='2'>B</mrk></target>"),
        ("<seg-source><mrk mtype='seg' mid='1'>a</mrk></seg-source><target><mrk mtype='seg' mid='1'/></target>", f"<seg-source><mrk mtype='seg' mid='1'>a</mrk></seg-source>{SUGGESTED_TARGET_TAG}<mrk mtype='seg' mid='1'>A</mrk></target>"),
    ],
)  # fmt: skip
def test_xliff_fills_missing_targets_only(translate_file, before, after):
    def build_document(content):
        return build_xliff(f"<trans-unit id='1'>{content}</trans-unit><group translate='no'><trans-unit id='2'><source>x</source></trans-unit></group>")  # fmt: skip

    assert translate_file(build_document(before), "xliff") == build_document(
        (after or "{}").format(before)
    )


def test_xliff_2_output_has_target_language_and_is_readable(translate_file, tmp_path):
    document = "<x:xliff xmlns:x='urn:oasis:names:tc:xliff:document:2.0' srcLang='en'><x:file><x:unit><x:segment><x:source>a <x:pc id='1'>b</x:pc></x:source></x:segment></x:unit></x:file></x:xliff>"
    path = tmp_path / "out.xlf"
    path.write_text(translate_file(document, "xliff"))
    assert etree.parse(path).getroot().get("trgLang") == "de"
    (unit,) = read_units([path], "en", "de", ReaderConfig(unconfirmed=True))
    assert unit.target == 'A <g id="1">B</g>'
    with pytest.raises(UserError, match="no usable sentence pair"):
        list(read_units([path], "en", "de", ReaderConfig()))


@pytest.mark.parametrize(
    ("unit_attributes", "sources", "expected_targets"),
    [
        ("", ["a <sm id='m' translate='no'/>b c<em startRef='m'/> d"], ["A <sm id='m' translate='no'/>b c<em startRef='m'/> D"]),
        ("", ["a <sm id='m' translate='no'/>b", "c", "d<em startRef='m'/> e"], ["A <sm id='m' translate='no'/>b", "d<em startRef='m'/> E"]),
        ("", ["a <sm id='m' type='term'/>b<em startRef='m'/>"], ["A <sm id='m' type='term'/>B<em startRef='m'/>"]),
        ("", ["<mrk id='m' translate='no'>a <mrk id='n' translate='yes'>b</mrk> c</mrk> d"], ["<mrk id='m' translate='no'>a <mrk id='n' translate='yes'>B</mrk> c</mrk> D"]),
        ("translate='no'", ["a <mrk id='m' translate='yes'>b</mrk>.", "c"], ["a <mrk id='m' translate='yes'>B</mrk>."]),
        ("translate='no'", ["a <sm id='m' translate='yes'/>b<em startRef='m'/> c"], ["a <sm id='m' translate='yes'/>B<em startRef='m'/> c"]),
        ("", ["a<cp hex='00A0'/>b<cp hex='0007'/>"], ["A\xa0B<cp hex='0007'/>"]),
    ],
)  # fmt: skip
def test_xliff_2_annotations_decide_what_is_translated(
    translate_file, unit_attributes, sources, expected_targets
):
    segments = "".join(f"<segment><source>{source}</source></segment>" for source in sources)
    document = f"<xliff srcLang='en'><file><unit {unit_attributes}>{segments}</unit></file></xliff>"
    result = translate_file(document, "xliff")
    assert re.findall("<target>(.*?)</target>", result) == expected_targets
    assert result.count('<segment state="initial" subState="nmtflow:') == len(expected_targets)


def test_memoq_segments_are_marked_unless_locked(translate_file):
    units = "".join(
        f"<trans-unit xmlns:mq='MQXliff' mq:status='NotStarted' {lock}><source>a</source><target/></trans-unit>"
        for lock in ("", "mq:locked='locked'")
    )
    root = etree.fromstring(translate_file(build_xliff(units), "xliff"))
    actual = [(unit.get("{MQXliff}status"), unit[1].text) for unit in root.iter("trans-unit")]
    assert actual == [("MachineTranslated", "A"), ("NotStarted", None)]


@pytest.mark.parametrize(
    ("content", "document_format", "message"),
    [
        (build_xliff("", 'source-language="fr"'), "xliff", "translates fr to de, not en to de"),
        ("<xliff><file>", "xliff", "not well-formed XML"),
        ("<tmx/>", "xliff", "is not XLIFF"),
        ('msgid ""\nmsgstr "Language: fr\\n"\n', "po", "translates into fr"),
        ("plain text", "po", "line 1"),
        ('msgid "\\377"\nmsgstr ""', "po", "an escape is invalid in utf-8"),
        ("<xliff>" + "<g>" * 300, "xliff", "line 1: the elements are nested too deeply"),
    ],
)
def test_invalid_document_is_rejected(translate_file, content, document_format, message):
    with pytest.raises(UserError, match=message):
        translate_file(content, document_format)


PO_TEMPLATE = r"""# A remark
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#: main.c:1
#, c-format
msgctxt "menu"
msgid ""
"say \"%s\" "
"to %(name)s\n"
msgstr ""

msgid "kept"
msgstr   ""
"alt"

msgid "%d file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#~ msgid "old"
#~ msgstr ""
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_po_missing_messages_and_headers_are_filled(translate_file, newline):
    result = translate_file(
        PO_TEMPLATE.replace("\n", newline), "po", languages=("en", "pl"), fuzzy=False
    )
    assert result.count("\n") == result.count(newline) == PO_TEMPLATE.count("\n") + 1
    assert f'msgstr   ""{newline}"alt"' in result
    assert result.endswith(f'#~ msgstr ""{newline}')
    compiled = gettext.GNUTranslations(io.BytesIO(polib.pofile(result).to_binary()))
    assert compiled.pgettext("menu", 'say "%s" to %(name)s\n') == 'SAY "%s" TO %(name)s\n'
    assert [compiled.ngettext("%d file", "", count) for count in (1, 2, 5)] == [
        "%d FILE",
        "%d FILES",
        "%d FILES",
    ]


def test_po_marks_only_new_translations_as_fuzzy(translate_file):
    entries = polib.pofile(translate_file(PO_TEMPLATE, "po"))
    assert [entry.flags for entry in entries] == [["fuzzy", "c-format"], [], ["fuzzy"], []]


PLURAL_ENTRIES = """
#, c-format
msgid "one file"
msgid_plural "%d files"
msgstr[0] ""

#, c-format
msgid "%d dog"
msgid_plural "%d dogs"
msgstr[0] ""
"""


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", ["ONE FILE", "%d FILES", "%d DOG", "%d DOGS"]),
        ("ar", ["ONE FILE", "%d FILES", "%d DOG", "%d DOGS"]),
        ("ru", ["%d FILES", "%d FILES", "%d DOG", "%d DOG"]),
        ("ja", ["%d FILES", "%d FILES", "%d DOGS", "%d DOGS"]),
    ],
)
def test_po_plural_forms_follow_the_plural_rule(translate_file, language, expected):
    result = translate_file(PLURAL_ENTRIES, "po", languages=("en", language), fuzzy=False)
    compiled = gettext.GNUTranslations(io.BytesIO(polib.pofile(result).to_binary()))
    messages = [(text, "", count) for text in ("one file", "%d dog") for count in (1, 21)]
    assert [compiled.ngettext(*message) for message in messages] == expected


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
@pytest.mark.parametrize("language", ["fr", "lv", "ru", "ar", "zh-Hant"])
def test_po_output_passes_msgfmt(translate_file, language):
    result = translate_file(PO_TEMPLATE + PLURAL_ENTRIES, "po", languages=("en", language))
    command = ["msgfmt", "--check", "--use-fuzzy", "--output-file", "-", "-"]
    subprocess.run(command, input=result.encode(), stdout=subprocess.DEVNULL, check=True)


def test_po_escapes_are_decoded_for_translation(translate_file):
    entry = r'msgid "bell\a \303\244 \xc3\xb6 \\303\033"' + "\nmsgstr "
    result = translate_file(f'{entry}""', "po", fuzzy=False)
    assert result == entry + r'"BELL\a Ä Ö \\303\033"'


def test_variable_after_one_indented_word_is_not_a_branch(translate_file):
    result = translate_file('msgid " by {name}"\nmsgstr ""\n', "po")
    assert polib.pofile(result)[0].msgstr == " BY {name}"


def test_printf_specifiers_keep_source_order(translate_file):
    def reverse_words(lines):
        return [" % ".join(line.split()[::-1]) for line in lines]

    result = translate_file('#, c-format\nmsgid "%s has %d"\nmsgstr ""\n', "po", reverse_words)
    assert polib.pofile(result)[0].msgstr % ("a", 1) == "a % has % 1"


def test_variables_are_preserved_in_any_position(translate_file):
    result = translate_file(
        '#, c-format\nmsgid "in %s/%s x=%d 1%s 0%o %<PRIu64> 100%% % d"\nmsgstr ""\n', "po"
    )
    assert polib.pofile(result)[0].msgstr == "IN %s/%s X=%d 1%s 0%o %<PRIu64> 100%% % D"


def test_po_falls_back_to_utf_8_if_charset_cannot_encode_translation(translate_file):
    result = translate_file(
        PO_TEMPLATE.replace("CHARSET", "ASCII").encode(),
        "po",
        lambda lines: [f"ü{line}" for line in lines],
    )
    assert b"charset=UTF-8" in result
    assert "ü%d file" in result.decode()


def test_trained_model_preserves_html_structure(teacher):
    page = "<p>The driver repairs <a href='a'>the door</a> and <code>x</code>.</p>\n"
    result = translate_html(page, teacher.translate)
    assert "Fahrer" in result
    assert re.search("<a href='a'>[^<]*Tür", result)
    assert sorted(re.findall("<.*?>", result)) == sorted(re.findall("<.*?>", page))

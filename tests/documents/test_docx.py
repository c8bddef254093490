import io
import random
import re
import zipfile

import docx
import pytest
from lxml import etree
from mock_translators import build_syntax_injector, list_segments, uppercase_text

from nmtflow.documents.document import translate_file_content
from nmtflow.utils.errors import UserError

NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.{}+xml"


def build_run(text, properties=""):
    return f"<r>{f'<rPr>{properties}</rPr>' * bool(properties)}<t>{text}</t></r>"


def build_field(instruction, result):
    character = '<r><fldChar w:fldCharType="{}"/></r>'.format
    code = f"<r><instrText>{instruction}</instrText></r>"
    return character("begin") + code + character("separate") + result + character("end")


def build_archive(body, namespace=NAMESPACE, **other_parts):
    parts = {"document": f"<body>{body}</body>", **other_parts}
    overrides = "".join(
        f'<Override PartName="/word/{name}.xml" '
        f'ContentType="{CONTENT_TYPE.format(name.replace("document", "document.main"))}"/>'
        for name in parts
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", f"<Types>{overrides}</Types>")
        for name, content in parts.items():
            root = f'<{name} xmlns="{namespace}" xmlns:w="{namespace}">{content}</{name}>'
            archive.writestr(f"word/{name}.xml", root)
    return buffer.getvalue()


def translate_archive(data, translate=uppercase_text, **options):
    return translate_file_content("a.docx", data, translate, ("en", "de"), **options)


def read_part(data, name="document"):
    """Return the XML of a part without its root, prefixes, languages and `xml:space`."""
    text = zipfile.ZipFile(io.BytesIO(data)).read(f"word/{name}.xml").decode()
    text = re.sub(r'</?(\?xml|document|body)[^>]*>\n?|<lang [^>]*>| xml:space="preserve"', "", text)
    return text.replace("<rPr></rPr>", "")


WORD, BOLD_WORD = build_run("word "), build_run("word", "<b/>")
PARAGRAPH_CONTENTS = {
    "formatting": WORD + BOLD_WORD + build_run(" word"),
    "hyperlink": f'{WORD}<hyperlink w:anchor="kept">{BOLD_WORD}</hyperlink>',
    "hyperlink field": WORD + build_field(" HYPERLINK kept", BOLD_WORD),
    "nested field": WORD + build_field("IF", build_field("PAGE", build_run("kept"))),
    "simple field": f'{WORD}<fldSimple w:instr="DATE">{build_run("kept")}</fldSimple>',
    "contents entry": f"<hyperlink>{WORD}<r><tab/></r>{build_field('PAGEREF', build_run('iv'))}</hyperlink>",
    "tracked changes": f'{WORD}<del w:id="1"><r><delText>kept</delText></r></del><ins w:id="2">{WORD}</ins>',
    "content control": f"{WORD}<sdt><sdtPr><tag/></sdtPr><sdtContent>{WORD}</sdtContent></sdt>",
    "bookmark": f'{WORD}<bookmarkStart w:id="1"/>{WORD}<bookmarkEnd w:id="1"/>{WORD}',
    "footnote": f'{WORD}<r><footnoteReference w:id="1"/></r>{WORD}',
    "text box": f'{WORD}<r><drawing><docPr descr="word"/><txbxContent><p>{WORD}</p></txbxContent></drawing></r>{WORD}',
    "code": WORD + build_run("kept", '<rStyle w:val="VerbatimChar"/>'),
    "break": f"{WORD}<r><br/></r>{BOLD_WORD}",
}  # fmt: skip


@pytest.mark.parametrize("content", PARAGRAPH_CONTENTS.values(), ids=PARAGRAPH_CONTENTS)
def test_only_text_changes(content):
    body = f"<tbl><tr><tc><p><pPr><keepNext/></pPr>{content}</p></tc></tr></tbl>"
    assert read_part(translate_archive(build_archive(body))) == body.replace("word", "WORD")


def test_headers_and_notes_of_strict_document_are_translated():
    paragraph = f"<p>{WORD}</p>"
    names = ["header", "footer", "footnotes", "endnotes", "comments", "settings"]
    namespace = "http://purl.oclc.org/ooxml/wordprocessingml/main"
    data = translate_archive(build_archive("", namespace, **dict.fromkeys(names, paragraph)))
    assert ["WORD" in read_part(data, name) for name in names] == [True] * 5 + [False]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (build_run("A re") + "<proofErr/>" + build_run("d dog", '<lang w:val="en-GB"/>'), ["A red dog"]),
        (build_run("A re") + "<bookmarkStart/>" + build_run("d dog"), ["A red<x/> dog"]),
        (build_run("A ") + build_run("red", "<i/>") + build_run(" dog", "<i/>") + build_run(" runs here"), ["A <g>red dog</g> runs here"]),
        (build_run("Pure H") + build_run("2", '<vertAlign w:val="subscript"/>') + build_run("O."), ["Pure {}."]),
        ("<r><t>a</t><tab/><t>b</t><noBreakHyphen/><t>c</t><softHyphen/><t>d</t></r>", ["a", "b\u2011cd"]),
        ('<pPr><pStyle w:val="SourceCode"/></pPr>' + WORD, []),
    ],
)  # fmt: skip
def test_split_runs_form_one_segment(content, expected):
    assert list_segments("a.docx", build_archive(f"<p>{content}</p>")) == expected


def test_document_from_python_docx_keeps_formatting_and_other_parts():
    document = docx.Document()
    paragraph = document.add_paragraph("A ", "List Bullet")
    paragraph.add_run("red").bold = True
    paragraph.add_run(" dog")
    document.save(source := io.BytesIO())
    assert translate_archive(source.getvalue(), list) == source.getvalue()
    data = translate_archive(source.getvalue(), lambda lines: ["Chien <g1>rouge</g1>"] * len(lines))
    (paragraph,) = docx.Document(io.BytesIO(data)).paragraphs
    assert paragraph.style.name == "List Bullet"
    assert [(run.text, run.bold) for run in paragraph.runs] == [("Chien ", None), ("rouge", True)]
    assert paragraph._p.xpath(".//w:lang/@w:val") == ["de", "de"]
    before, after = zipfile.ZipFile(source), zipfile.ZipFile(io.BytesIO(data))
    changed_names = [name for name in before.namelist() if before.read(name) != after.read(name)]
    assert changed_names == ["word/document.xml"]


def test_random_paragraph_keeps_its_elements():
    def list_elements(data):
        root = etree.fromstring(f"<root xmlns:w='w'>{read_part(data)}</root>")
        return sorted(node.tag for node in root.iter() if node.tag not in ("r", "rPr", "t", "b"))

    generator = random.Random(0)
    for seed in range(60):
        content = "".join(generator.sample(list(PARAGRAPH_CONTENTS.values()), 4))
        source = build_archive(f"<p>{content}</p>")
        assert translate_archive(source, list) == source
        data = translate_archive(source, build_syntax_injector(seed))
        assert list_elements(data) == list_elements(source)
        text = read_part(data)
        assert text.find("<bookmarkStart") <= text.find("<bookmarkEnd")
        assert "word" not in text


def test_misnested_tags_are_rejected():
    data = build_archive(f"<p>{PARAGRAPH_CONTENTS['formatting']}</p>")
    with pytest.raises(UserError, match="does not preserve tags"):
        translate_archive(data, lambda _: ["</g1>a<g1>"])


def test_size_of_text_parts_is_limited(monkeypatch):
    monkeypatch.setattr("nmtflow.documents.docx.MAX_XML_BYTES", 10**6)
    with pytest.raises(UserError, match="more than 1 MB of XML"):
        translate_archive(build_archive(" " * 10**6))


def test_unpacked_size_is_limited():
    data = build_archive(" " * 100_000)
    with pytest.raises(UserError, match=r"unpacks to 100,\d+ bytes.* limit of 0\.01 MB"):
        translate_archive(data, max_bytes=10_000)
    size_offset = data.rindex(b"PK\x01\x02") + 24
    understated = data[:size_offset] + (100).to_bytes(4, "little") + data[size_offset + 4 :]
    with pytest.raises(UserError, match="not a valid DOCX archive: Bad CRC"):
        translate_archive(understated, max_bytes=10_000)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"text", "a.docx is not a valid DOCX archive"),
        (b"\xd0\xcf\x11\xe0", "password-protected or in the binary DOC format"),
        (b"PK\x05\x06" + bytes(18), "it has no Word document part"),
        (build_archive("<p>"), r"a.docx/word/document.xml is not well-formed XML: .* line 1"),
    ],
    ids=["text", "compound file", "empty archive", "unclosed element"],
)
def test_malformed_archive_is_rejected(data, message):
    with pytest.raises(UserError, match=message):
        translate_archive(data)

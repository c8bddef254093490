"""Translation of Word documents (Office Open XML). Parts without a change keep their bytes."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from lxml import etree

from nmtflow.config.names import parse_language_tag
from nmtflow.corpus.formats.xml import Element, describe_syntax_error
from nmtflow.documents.docx_paragraph import iter_paragraph_segments
from nmtflow.documents.docx_runs import remove_illegal_characters
from nmtflow.documents.segment import Segment
from nmtflow.documents.template import TranslateFunction, build_segment, translate_segments
from nmtflow.utils.errors import UserError

MAX_XML_BYTES = 50_000_000
"""Limits the parts with text, which take about 65 times their size in memory."""
_CONTENT_TYPES_NAME = "[Content_Types].xml"
_MAIN_CONTENT_TYPE = re.compile(r".*(?:wordprocessingml|ms-word)\..*\.main\+xml")
_STORY_CONTENT_TYPE = re.compile(
    r".*wordprocessingml\.(?:header|footer|footnotes|endnotes|comments)\+xml"
)
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def translate_docx(
    data: bytes,
    translate: TranslateFunction,
    display_name: str,
    target_language: str,
    max_unpacked_bytes: int,
) -> bytes:
    entries, contents = _unpack_archive(data, display_name, max_unpacked_bytes)
    names = _list_text_parts(contents, display_name)
    if sum(len(contents[name]) for name in names) > MAX_XML_BYTES:
        raise UserError(
            f"{display_name} has more than {MAX_XML_BYTES // 10**6} MB of XML with text. "
            "Split it into smaller files."
        )
    roots = {name: _parse_part(contents[name], f"{display_name}/{name}") for name in names}
    language_tag = str(parse_language_tag(target_language) or target_language)
    changed_names = _translate_paragraphs(roots, translate, language_tag)
    changed_names |= _translate_alt_texts(roots, translate)
    if not changed_names:
        return data
    for name in changed_names:
        contents[name] = etree.tostring(
            roots[name].getroottree(), encoding="UTF-8", xml_declaration=True, standalone=True
        )
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w") as archive:
            for entry in entries:
                new_entry = zipfile.ZipInfo(entry.filename, entry.date_time)
                archive.writestr(new_entry, contents[entry.filename], entry.compress_type)
        return buffer.getvalue()


def _translate_paragraphs(
    roots: dict[str, Element], translate: TranslateFunction, language_tag: str
) -> set[str]:
    """Translate the paragraphs of `roots` in place, and return the names of the changed parts."""
    segments = [
        (name, segment)
        for name, root in roots.items()
        for paragraph in list(root.iter(f"{{{etree.QName(root).namespace}}}p"))
        for segment in iter_paragraph_segments(paragraph)
    ]
    translations = translate_segments((segment for _, segment in segments), translate)
    changed_names = set()
    for (name, segment), translation in zip(segments, translations, strict=True):
        if translation != segment.format_source():
            segment.replace_elements(translation, language_tag)
            changed_names.add(name)
    return changed_names


def _translate_alt_texts(roots: dict[str, Element], translate: TranslateFunction) -> set[str]:
    attributes = [
        (name, element, key, segment)
        for name, root in roots.items()
        for element in root.iter("{*}docPr")
        for key in ("descr", "title")
        for text in [element.get(key, "")]
        for segment in build_segment([text], str, text)
        if isinstance(segment, Segment)
    ]
    translations = translate_segments((segment for *_, segment in attributes), translate)
    changed_names = set()
    for (name, element, key, segment), translation in zip(attributes, translations, strict=True):
        if translation != segment.format_source():
            element.set(key, remove_illegal_characters(segment.render_translation(translation)))
            changed_names.add(name)
    return changed_names


def _unpack_archive(
    data: bytes, display_name: str, max_unpacked_bytes: int
) -> tuple[list[zipfile.ZipInfo], dict[str, bytes]]:
    """Return the entries of the ZIP archive `data`, and their contents by name."""
    if data.startswith(_COMPOUND_FILE_SIGNATURE):
        raise UserError(
            f"{display_name} is password-protected or in the binary DOC format. "
            "Save it as DOCX without a password."
        )
    with _wrap_archive_errors(display_name), zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = list({entry.filename: entry for entry in archive.infolist()}.values())
        if (unpacked_bytes := sum(entry.file_size for entry in entries)) > max_unpacked_bytes:
            raise UserError(
                f"{display_name} unpacks to {unpacked_bytes:,} bytes, which exceeds the limit of "
                f"{max_unpacked_bytes / 10**6:g} MB. Split it into smaller files."
            )
        contents = {}
        for entry in entries:
            # zipfile limits the output of these two methods only, and the standard has no others.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile(f"{entry.filename} is not compressed with Deflate")
            with archive.open(entry) as file:
                # Without a size, all data is decompressed even if the header understates it.
                contents[entry.filename] = file.read(entry.file_size)
    return entries, contents


@contextmanager
def _wrap_archive_errors(display_name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise UserError(f"{display_name} is not a valid DOCX archive: {error}.") from None


def _list_text_parts(contents: dict[str, bytes], display_name: str) -> list[str]:
    """Return the names of the main document and of its headers, footers, notes and comments."""
    content_types = {}
    if _CONTENT_TYPES_NAME in contents:
        root = _parse_part(contents[_CONTENT_TYPES_NAME], f"{display_name}/{_CONTENT_TYPES_NAME}")
        for element in root.iter("{*}Default", "{*}Override"):
            key = element.get("PartName") or f".{element.get('Extension')}"
            content_types[key.lower()] = element.get("ContentType", "")
    types_by_name = {
        name: content_types.get(f"/{name}".lower())
        or content_types.get(PurePosixPath(name.lower()).suffix, "")
        for name in contents
        if name != _CONTENT_TYPES_NAME
    }
    main_names = [name for name, value in types_by_name.items() if _MAIN_CONTENT_TYPE.match(value)]
    if not main_names:
        raise UserError(f"{display_name} is not a DOCX file: it has no Word document part.")
    story_names = [
        name for name, value in types_by_name.items() if _STORY_CONTENT_TYPE.match(value)
    ]
    return main_names + story_names


def _parse_part(content: bytes, display_name: str) -> Element:
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise UserError(describe_syntax_error(display_name, error)) from None
    if root.getroottree().docinfo.doctype:
        raise UserError(f"{display_name} has a DOCTYPE, which Office Open XML does not allow.")
    return root

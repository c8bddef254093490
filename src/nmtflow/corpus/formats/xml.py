"""Shared by TMX, XLIFF and TBX: streaming without external entities, and inline codes."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from lxml import etree

from nmtflow.corpus.text_file import UNDECODABLE_MARKER, TextFile
from nmtflow.utils.errors import UserError

Element = etree._Element

# Exported files often contain control characters that are illegal in XML.
_ILLEGAL_CHARACTER_PATTERN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*(?:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)
_INCOMPLETE_REFERENCE = re.compile(r"&#?\w*\Z")
MAX_INLINE_DEPTH = 100
OPENING_CODES, CLOSING_CODES = {"bpt", "bx", "sc"}, {"ept", "ex", "ec"}
_STANDALONE_CODES, _ENCLOSING_CODES = {"ph", "x", "it", "ut"}, {"g", "pc"}


def iter_elements(file: TextFile, tag_names: Sequence[str]) -> Iterator[Element]:
    """Yield each element named in `tag_names`, in any namespace; clear it on the next iteration."""
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in tag_names],
        encoding="utf-8",
        base_url=str(file),
        # libxml2 limits the expanded size, and reports an external entity as undefined.
        resolve_entities="internal",
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        with file.open_text() as text:
            chunk = text.read(1 << 16).lstrip()
            while chunk:
                while _INCOMPLETE_REFERENCE.search(chunk[-10:]) and (character := text.read(1)):
                    chunk += character
                parser.feed(_ILLEGAL_CHARACTER_PATTERN.sub(" ", chunk).encode())
                for _, element in parser.read_events():
                    assert isinstance(element, Element)
                    yield element
                    element.clear()
                    parent = element.getparent()
                    while parent is not None and element.getprevious() is not None:
                        del parent[0]
                chunk = text.read(1 << 16)
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(describe_syntax_error(str(file), error)) from None


def describe_syntax_error(file_name: str, error: etree.XMLSyntaxError) -> str:
    if "amplification" in error.msg:
        return f"{file_name}: its entities expand to more than the XML parser's size limit."
    if "depth" in error.msg:
        return f"{file_name}, line {error.lineno}: the elements are nested too deeply."
    return f"{file_name} is not well-formed XML: {error.msg}."


def decode_code_point(hexadecimal: str) -> str:
    """Return the character of an XLIFF 2 <cp>, or UNDECODABLE_MARKER if there is none."""
    code = int(hexadecimal, 16) if re.fullmatch("[0-9A-Fa-f]{1,6}", hexadecimal) else -1
    return chr(code) if 0 <= code < 0xD800 or 0xDFFF < code <= 0x10FFFF else UNDECODABLE_MARKER


def get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def get_element_language(element: Element) -> str:
    return element.get("{http://www.w3.org/XML/1998/namespace}lang") or element.get("lang") or ""


def extract_segment_text(segment: Element) -> str:
    """Return the text, with native inline codes replaced by <g id="1">…</g> or <x id="1"/>."""
    if not len(segment):
        return segment.text or ""
    codes = [
        code for code in segment.iter() if get_local_name(code) in OPENING_CODES | CLOSING_CODES
    ]
    paired_ids = {_get_pairing_id(code) for code in codes if get_local_name(code) in OPENING_CODES}
    paired_ids &= {_get_pairing_id(code) for code in codes if get_local_name(code) in CLOSING_CODES}
    positions = count(1)

    def render_content(element: Element, depth: int) -> str:
        if depth > MAX_INLINE_DEPTH:
            raise UserError(
                f"{element.getroottree().docinfo.URL}, line {element.sourceline}: the inline "
                f"elements are nested more than {MAX_INLINE_DEPTH} levels deep."
            )
        return (element.text or "") + "".join(
            render_code(child, depth + 1) + (child.tail or "") for child in element
        )

    def render_code(code: Element, depth: int) -> str:
        name = get_local_name(code)
        if name == "cp":
            return decode_code_point(code.get("hex", ""))
        if name in CLOSING_CODES and _get_pairing_id(code) in paired_ids:
            return "</g>"
        if name in OPENING_CODES | CLOSING_CODES | _STANDALONE_CODES | _ENCLOSING_CODES:
            position = next(positions)
            raw_id = code.get("id") or code.get("x") or code.get("i") or str(position)
            identifier = re.sub(r"[^\w.:-]", "", raw_id)
            if name in _ENCLOSING_CODES:
                return f'<g id="{identifier}">{render_content(code, depth)}</g>'
            is_opening = name in OPENING_CODES and _get_pairing_id(code) in paired_ids
            return f'<g id="{identifier}">' if is_opening else f'<x id="{identifier}"/>'
        return (
            "" if not name or code.get("mtype") == "x-sdl-deleted" else render_content(code, depth)
        )

    return render_content(segment, 0)


def _get_pairing_id(code: Element) -> str | None:
    return code.get("i") or code.get("rid") or code.get("startRef") or code.get("id")

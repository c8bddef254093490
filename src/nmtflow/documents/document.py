"""Translation of a document file: encoding detection and dispatch by format."""

import codecs
import re
from pathlib import Path

from nmtflow.corpus.text_file import SAMPLE_BYTES, TextFile, detect_encoding
from nmtflow.documents.docx import translate_docx
from nmtflow.documents.file_types import SUPPORTED_SUFFIXES, get_input_format
from nmtflow.documents.html import translate_html
from nmtflow.documents.json_catalog import translate_json
from nmtflow.documents.markdown import translate_markdown
from nmtflow.documents.po import translate_po
from nmtflow.documents.subtitles import translate_subtitles
from nmtflow.documents.template import TranslateFunction
from nmtflow.documents.xliff import translate_xliff
from nmtflow.utils.errors import UserError

MAX_DOCUMENT_BYTES = 200_000_000
"""Unlike plain text, a document is held in memory."""
_ENCODING_DECLARATIONS = {
    "html": rb"""(?i)<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""",
    "xliff": rb"""<\?xml[^>]+encoding\s*=\s*["']([\w-]+)""",
    "po": rb"Content-Type:[^\n]+charset=([\w-]+)",
}


def translate_document(
    path: Path,
    display_name: str,
    document_format: str,
    translate: TranslateFunction,
    languages: tuple[str, str],
    fuzzy: bool = True,
) -> bytes:
    """Return the translation of the document at `path`, which may be compressed.

    `document_format` is an `InputFormat`. `display_name` is used in error messages. `fuzzy` flags
    new PO translations as fuzzy.
    """
    with TextFile(path).open_binary() as stream:
        data = stream.read(MAX_DOCUMENT_BYTES + 1)
    return _translate_data(
        data, display_name, document_format, translate, languages, MAX_DOCUMENT_BYTES, fuzzy
    )


def translate_file_content(
    file_name: str,
    data: bytes,
    translate: TranslateFunction,
    languages: tuple[str, str],
    max_bytes: int = MAX_DOCUMENT_BYTES,
) -> bytes:
    """Return the translation of `data`, in the format that the suffix of `file_name` indicates.

    `max_bytes` limits the size of `data` and the unpacked size of an archive.
    """
    suffix = Path(file_name).suffix.lower()
    document_format = get_input_format(suffix, file_name)
    if suffix not in SUPPORTED_SUFFIXES:
        raise UserError(
            f"{file_name} has an unsupported suffix. Supported: {', '.join(SUPPORTED_SUFFIXES)}."
        )
    return _translate_data(data, file_name, document_format, translate, languages, max_bytes)


def _translate_data(
    data: bytes,
    display_name: str,
    document_format: str,
    translate: TranslateFunction,
    languages: tuple[str, str],
    max_bytes: int,
    fuzzy: bool = True,
) -> bytes:
    if len(data) > max_bytes:
        raise UserError(
            f"{display_name} exceeds {max_bytes / 10**6:g} MB. Split it into smaller files."
        )
    if document_format == "docx":
        return translate_docx(data, translate, display_name, languages[1], max_bytes)
    encoding = _detect_encoding(data, display_name, document_format, languages)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line_number = data[: error.start].decode(encoding).count("\n") + 1
        raise UserError(
            f"{display_name}, line {line_number}: invalid bytes for the encoding {encoding}."
        ) from None
    byte_order_mark, source = text[: text.startswith("\ufeff")], text.removeprefix("\ufeff")
    match document_format:
        case "html":
            result = translate_html(source, translate, languages[1])
        case "xliff":
            result = translate_xliff(source, translate, display_name, *languages)
        case "po":
            result = translate_po(source, translate, display_name, *languages, fuzzy)
        case "markdown":
            result = translate_markdown(source, translate)
        case "srt" | "vtt":
            result = translate_subtitles(source, translate, display_name, document_format == "vtt")
        case "json":
            result = translate_json(source, translate, display_name, languages)
        case _:
            return _translate_lines(source, translate).encode()
    if result == source:
        return data
    return _encode_document(byte_order_mark + result, encoding, document_format)


def _encode_document(text: str, encoding: str, document_format: str) -> bytes:
    """Encode `text`. A legacy `encoding` is kept only in a format that can declare it."""
    is_unicode = encoding.startswith("utf")
    if document_format == "po":
        return _encode_po(text, encoding)
    if document_format not in _ENCODING_DECLARATIONS:
        return text.encode(encoding if is_unicode else "utf-8")
    if document_format == "xliff" and not is_unicode:
        # Character references are not expanded in CDATA, so move non-ASCII text outside it.
        text = re.sub(
            r"(?s)<!\[CDATA\[.*?]]>", lambda match: _move_non_ascii_out_of_cdata(match[0]), text
        )
    return text.encode(encoding, "xmlcharrefreplace")


def _translate_lines(text: str, translate: TranslateFunction) -> str:
    pieces = re.split(r"(\r?\n)", text)
    pieces[::2] = translate(pieces[::2])
    return "".join(pieces)


def _detect_encoding(
    data: bytes, display_name: str, document_format: str, languages: tuple[str, str]
) -> str:
    """Return the codec name for `data`, choosing one that keeps a byte order mark in the text."""
    encoding = codecs.lookup(detect_encoding(data[:SAMPLE_BYTES], languages, display_name)).name
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-le" if data.startswith(codecs.BOM_LE) else f"{encoding}-be"
    pattern = _ENCODING_DECLARATIONS.get(document_format)
    declaration = re.search(pattern, data[:8192]) if pattern else None
    if declaration and (data.isascii() or not encoding.startswith("utf")):
        try:
            declared_encoding = codecs.lookup(declaration[1].decode()).name
            # The declaration was read as ASCII, so ignore it if it names UTF-16 or the like.
            encoding = declared_encoding if "a".encode(declared_encoding) == b"a" else encoding
        except LookupError:
            pass
    return encoding.removesuffix("-sig")


def _move_non_ascii_out_of_cdata(section: str) -> str:
    return re.sub(r"[^\0-\x7f]+", r"]]>\g<0><![CDATA[", section)


def _encode_po(text: str, encoding: str) -> bytes:
    try:
        return text.replace("charset=CHARSET", f"charset={encoding.upper()}", 1).encode(encoding)
    except UnicodeEncodeError:
        return re.sub(r"charset=[\w-]+", "charset=UTF-8", text, count=1).encode()

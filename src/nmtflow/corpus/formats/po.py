"""gettext PO files."""

import gettext
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import polib
from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from nmtflow.config.names import get_base_language
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.languages import score_language_match
from nmtflow.corpus.stored_corpus import replace_line_breaks
from nmtflow.corpus.text_file import TextFile
from nmtflow.utils.errors import UserError

MAX_PLURAL_FORMS = 20
_BYTE_ESCAPE = r"\\(?:([0-7]{1,3})|x([0-9A-Fa-f]{1,2}))"
_ESCAPE = re.compile(rf'(?P<bytes>(?:{_BYTE_ESCAPE}(?:"\s+"(?=\\[0-7x]))?)+)|\\.')


class PluralRule(NamedTuple):
    form_count: int
    form_indices: list[int]
    """The index of the plural form that gettext selects for each count from 0 to 199."""


def decode_escapes(text: str, charset: str) -> str:
    r"""Decode the escapes of PO `text` that polib ignores: octal and hex bytes, and `\a`."""

    def decode_escape(match: re.Match[str]) -> str:
        if not match["bytes"]:
            return "\a" if match[0] == r"\a" else match[0]
        data = bytes(
            int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)
            for octal, hexadecimal in re.findall(_BYTE_ESCAPE, match[0])
        )
        # The bytes of one character may continue in the string on the next line.
        line_breaks = "".join(re.findall(r'"\s+"', match[0]))
        return str(polib.escape(data.decode(charset, "nmtflow.broken"))) + line_breaks

    return _ESCAPE.sub(decode_escape, text)


def find_charset(text: str) -> str:
    """Return the charset that the header of PO `text` declares if it is known, else UTF-8."""
    return str(polib.detect_encoding(f"{text[:8192]}\n"))


def parse_po(text: str, file_name: str) -> polib.POFile:
    lines = decode_escapes(text, find_charset(text)).split("\n")
    try:
        # The trailing newline prevents polib from interpreting the text as a path.
        return polib.pofile("".join(f"{replace_line_breaks(line)}\n" for line in lines) + "\n")
    except OSError as error:
        raise UserError(f"{file_name}: {error}.") from None


def get_default_plural_forms(language: str) -> str:
    """Return gettext's Plural-Forms header for `language`."""
    for code in (language.replace("-", "_"), get_base_language(language)):
        with suppress(UnknownLocaleError, ValueError):
            return str(get_plural(code))
    return "nplurals=2; plural=(n != 1);"


def parse_plural_rule(catalog: polib.POFile, language: str, file_name: str) -> PluralRule:
    """Evaluate the Plural-Forms header of `catalog`, or else the default of `language`."""
    header = catalog.metadata.get("Plural-Forms", "")
    header = header if header and "INTEGER" not in header else get_default_plural_forms(language)
    count = re.search(r"nplurals\s*=\s*(\d+)", header)
    expression = re.search(r"\bplural\s*=([^;]+)", header)
    with suppress(ValueError, ZeroDivisionError):
        if count and expression:
            form_indices = list(map(gettext.c2py(expression[1]), range(200)))
            if 0 <= min(form_indices) <= max(form_indices) < int(count[1]) <= MAX_PLURAL_FORMS:
                return PluralRule(int(count[1]), form_indices)
    raise UserError(f"{file_name}: the header `Plural-Forms: {header}` is invalid.")


def read_po(
    file: TextFile, source_language: str, target_language: str
) -> Iterator[TranslationUnit]:
    catalog = parse_po("\n".join(file.iter_lines()), str(file))
    language = catalog.metadata.get("Language") or target_language
    if not score_language_match(language, target_language) and not score_language_match(
        language, source_language
    ):
        raise UserError(
            f"{file} translates into {language}, which is not in "
            f"{source_language}-{target_language}."
        )
    singular_index = plural_index = 0
    if any(entry.msgid_plural for entry in catalog):
        form_indices = parse_plural_rule(catalog, language, str(file)).form_indices
        singular_index = form_indices[1]
        plural_index = Counter(form_indices[2:]).most_common(1)[0][0]
    for entry in catalog:
        drop_reason = "unconfirmed" if entry.fuzzy or entry.obsolete else ""
        pairs = [(entry.msgid, entry.msgstr_plural.get(singular_index, entry.msgstr))]
        if entry.msgid_plural and plural_index != singular_index:
            pairs.append((entry.msgid_plural, entry.msgstr_plural.get(plural_index, "")))
        for pair in pairs:
            source, target = pair if score_language_match(language, target_language) else pair[::-1]
            yield TranslationUnit(source, target, drop_reason)

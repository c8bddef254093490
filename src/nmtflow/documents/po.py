"""Translation of the untranslated messages in gettext PO and POT files."""

import re
from collections.abc import Iterator

import polib

from nmtflow.corpus.formats.po import (
    PluralRule,
    decode_escapes,
    find_charset,
    get_default_plural_forms,
    parse_plural_rule,
    parse_po,
)
from nmtflow.corpus.languages import score_language_match
from nmtflow.corpus.text_file import UNDECODABLE_MARKER
from nmtflow.documents.html import parse_message
from nmtflow.documents.segment import (
    PRINTF_SPECIFIER,
    Segment,
    find_variables,
    protect_variables,
)
from nmtflow.documents.template import (
    DocumentTemplate,
    Edit,
    TranslateFunction,
    escape_template,
    splice_edits,
    translate_template,
)
from nmtflow.utils.errors import UserError

_STRING = r'"((?:[^"\\\n]|\\.)*)"'
_STRINGS = r'(?:\s*"(?:[^"\\\n]|\\.)*")+'
_ENTRY = re.compile(
    rf"(?m)^(?P<comments>(?:#.*\n)*+)(?P<context>[ \t]*msgctxt{_STRINGS}\s*)?"
    rf"[ \t]*msgid(?P<singular>{_STRINGS})(?:\s*msgid_plural(?P<plural>{_STRINGS}))?"
    rf"\s*(?P<forms>(?:\s*msgstr(?:\[\d+\])?{_STRINGS})+)"
)
_UNSET_PLURAL_FORMS = "nplurals=INTEGER; plural=EXPRESSION;"
_PRINTF_FLAG = re.compile(r"(?m)^#,.*(?<![\w-])(?:c|objc|php|python|perl|awk)-format")


def translate_po(
    text: str,
    translate: TranslateFunction,
    display_name: str,
    source_language: str,
    target_language: str,
    fuzzy: bool = True,
) -> str:
    catalog = parse_po(text, display_name)
    language = catalog.metadata.get("Language")
    if language and not score_language_match(language, target_language):
        raise UserError(
            f"{display_name} translates into {language}, "
            f"not {source_language} to {target_language}."
        )
    newline = "\r\n" if "\r\n" in text else "\n"
    if entry := next((item for item in catalog if UNDECODABLE_MARKER in item.msgid), None):
        raise UserError(
            f"{display_name}, line {entry.linenum}: an escape is invalid in {find_charset(text)}."
        )
    plural_rule = None
    if any(entry.msgid_plural for entry in catalog):
        plural_rule = parse_plural_rule(catalog, target_language, display_name)
        if "Plural-Forms" not in catalog.metadata:
            text = _add_plural_forms_header(text, newline)
    text = _complete_header(text, target_language)
    edits = _iter_entry_edits(text, plural_rule, newline, fuzzy)
    return translate_template(splice_edits(text, edits), translate)


def _add_plural_forms_header(text: str, newline: str) -> str:
    """Add an unset Plural-Forms field to the header of `text`, and a header if there is none."""
    field = rf'{newline}"Plural-Forms: {_UNSET_PLURAL_FORMS}\n"'
    entry = _ENTRY.search(text)
    if entry and not entry["context"] and not _parse_strings(entry["singular"], "utf-8"):
        return text[: entry.end()] + field + text[entry.end() :]
    lines = ['msgid ""', 'msgstr ""', r'"Content-Type: text/plain; charset=CHARSET\n"' + field]
    return newline.join([*lines, "", text])


def _complete_header(text: str, language: str) -> str:
    """Fill in the Plural-Forms and Language headers, which gettext needs and a POT file lacks."""
    text = text.replace(_UNSET_PLURAL_FORMS, get_default_plural_forms(language), 1)
    return text.replace(r'"Language: \n"', rf'"Language: {language.replace("-", "_")}\n"', 1)


def _select_form_sources(singular: str, plural: str, rule: PluralRule) -> dict[str, str]:
    """Return the source text of each plural form, by keyword.

    The form for a count of 1 is translated from `singular`, unless it also serves other counts,
    such as 21, that `singular` cannot express because it has no variable for the number.
    """
    singular_index = rule.form_indices[1]
    is_singular_usable = rule.form_count > 1 and (
        rule.form_indices.count(singular_index) == 1
        or find_variables(singular) == find_variables(plural)
    )
    return {
        f"msgstr[{index}]": singular if is_singular_usable and index == singular_index else plural
        for index in range(rule.form_count)
    }


def _iter_entry_edits(
    text: str, plural_rule: PluralRule | None, newline: str, fuzzy: bool
) -> Iterator[Edit]:
    charset = find_charset(text)
    for entry in _ENTRY.finditer(text):
        singular = _parse_strings(entry["singular"], charset)
        if not singular or _parse_strings(entry["forms"], charset):
            continue
        sources = {"msgstr": singular}
        if entry["plural"] and plural_rule:
            plural = _parse_strings(entry["plural"], charset)
            sources = _select_form_sources(singular, plural, plural_rule)
        if fuzzy and not re.search(r"(?m)^#,.*\bfuzzy\b", entry["comments"]):
            flags = re.search(r"(?m)^#,", entry["comments"])
            offset = entry.start() + flags.end() if flags else entry.end("comments")
            yield offset, offset, [" fuzzy," if flags else f"#, fuzzy{newline}"]
        template: DocumentTemplate = []
        for keyword, source in sources.items():
            message_template = parse_message(source)
            if _PRINTF_FLAG.search(entry["comments"]):
                message_template = [
                    _protect_format_specifiers(item) if isinstance(item, Segment) else item
                    for item in message_template
                ]
            template += [
                newline,
                f'{keyword} "',
                *escape_template(message_template, _escape_string),
                '"',
            ]
        yield *entry.span("forms"), template[1:]


def _protect_format_specifiers(segment: Segment) -> Segment:
    """Return `segment` for a printf format string, in which even `0%o` contains a specifier.

    Each `%` of the translation is escaped as `%%`, unless one remains in the source text.
    """
    parts = protect_variables(segment.parts, str, PRINTF_SPECIFIER)
    if any(isinstance(part, str) and "%" in part for part in parts):
        return Segment(parts, segment.escape, segment.raw)
    return Segment(parts, lambda text: segment.escape(text).replace("%", "%%"), segment.raw)


def _parse_strings(quoted_strings: str, charset: str) -> str:
    strings = re.findall(_STRING, decode_escapes(quoted_strings, charset))
    return str(polib.unescape("".join(strings)))


def _escape_string(text: str) -> str:
    escaped_text = polib.escape(text).replace("\a", r"\a")
    return re.sub(r"[\0-\x1f]", lambda match: rf"\{ord(match[0]):03o}", escaped_text)

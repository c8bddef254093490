"""HTML translation. Each run of text and inline elements is one segment."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape, unescape
from itertools import accumulate, islice, takewhile

from nmtflow.config.names import get_script, parse_language_tag
from nmtflow.documents.html_tokens import (
    ATTRIBUTE_PATTERN,
    Token,
    tokenize_html,
    unescape_attribute,
)
from nmtflow.documents.segment import InlineCode, SegmentPart, match_paired_codes
from nmtflow.documents.template import (
    DocumentTemplate,
    Edit,
    TranslateFunction,
    build_segment,
    splice_edits,
    translate_template,
)

BLOCK_ELEMENTS = set(
    """address article aside base blockquote body br button caption col colgroup datalist dd
    details dialog div dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header
    hgroup hr html iframe label legend li link main menu meta nav noscript ol optgroup option p
    pre rt script search section select style summary table tbody td template textarea tfoot th
    thead title tr ul""".split()
)
_TEXT_ATTRIBUTES = {"alt", "aria-label", "label", "placeholder", "title"}
_TEXT_META = re.compile(r"(?:og:|twitter:)?(?:description|title)|keywords", re.IGNORECASE)
_WHITESPACE = re.compile(r"[ \t\r\n\f]+")
_RIGHT_TO_LEFT_SCRIPTS = set("Adlm Arab Aran Hebr Mand Mend Nkoo Rohg Samr Syrc Thaa Yezi".split())


def translate_html(
    text: str, translate: TranslateFunction, target_language: str | None = None
) -> str:
    """Translate the text attributes of the HTML in `text`, then its text content.

    `target_language` determines the `lang` and `dir` attributes of the root element.
    """
    edits = sorted(iter_attribute_edits(text, target_language), key=lambda edit: edit[:2])
    text = translate_template(splice_edits(text, edits), translate)
    return translate_template(
        splice_edits(text, iter_text_edits(text, preserve_whitespace=False)), translate
    )


def parse_message(text: str) -> DocumentTemplate:
    """Return the template for a string of a PO or XLIFF file, which may contain HTML."""
    if re.search(r"</\w+>|<br\s*/?>", text):
        return splice_edits(text, iter_text_edits(text, preserve_whitespace=True))
    return build_segment([text], str, text)


def iter_attribute_edits(text: str, target_language: str | None) -> Iterator[Edit]:
    tokens = tokenize_html(text)
    for index, token in enumerate(tokens):
        if not token.name or token.kind == "close":
            continue
        values = _get_language_attributes(token, target_language) if target_language else {}
        if token.name == "option" and token.is_translated and "value" not in token.attributes:
            # Without a value, an option submits its text, which is about to be translated.
            descendants = map(tokens.__getitem__, range(index + 1, token.last_index + 1))
            content = takewhile(lambda item: item.name != "option", descendants)
            label = "".join(text[item.start : item.end] for item in content if item.kind == "text")
            values["value"] = _WHITESPACE.sub(" ", unescape(label)).strip(" ")
        text_attributes = _get_text_attributes(token)
        if not values and text_attributes.isdisjoint(token.attributes):
            continue
        offset = token.start + len(token.name) + 1
        for match in ATTRIBUTE_PATTERN.finditer(text, offset, token.end):
            key, group, offset = match[1].lower(), match.lastindex or 1, match.end()
            if key in values:
                yield *match.span(), [f'{match[1]}="{escape(values.pop(key))}"']
            elif key in text_attributes and group > 1:
                quote, value = '"' * (group == 4), match[group]
                plain_text = _WHITESPACE.sub(" ", unescape_attribute(value))
                yield (
                    *match.span(group),
                    [quote, *build_segment([plain_text], escape, value), quote],
                )
        if values:
            yield offset, offset, [f' {key}="{escape(value)}"' for key, value in values.items()]


def _get_text_attributes(token: Token) -> set[str]:
    """Return the names of the attributes of `token` whose values are translated."""
    attributes = token.attributes
    if not token.has_translated_attributes:
        return set()
    if token.name == "meta" and _TEXT_META.fullmatch(
        attributes.get("name", attributes.get("property", ""))
    ):
        return {*_TEXT_ATTRIBUTES, "content"}
    is_button = attributes.get("type", "").lower() in ("button", "reset", "submit")
    # The value of a named button is submitted with the form, so it must not change.
    if token.name == "input" and is_button and "name" not in attributes:
        return {*_TEXT_ATTRIBUTES, "value"}
    return _TEXT_ATTRIBUTES


def _get_language_attributes(token: Token, language: str) -> dict[str, str]:
    """Return the attribute values by which <html> or <body> declares `language`."""
    if token.name not in ("html", "body"):
        return {}
    tag = str(parse_language_tag(language) or language)
    direction = "rtl" if get_script(language) in _RIGHT_TO_LEFT_SCRIPTS else "ltr"
    required_keys = ["lang", *["dir"] * (direction == "rtl")] if token.name == "html" else []
    return {
        key: value
        for key, value in {"lang": tag, "xml:lang": tag, "dir": direction}.items()
        if key in token.attributes or key in required_keys
    }


def iter_text_edits(
    text: str, preserve_whitespace: bool, first_token_index: int = 0
) -> Iterator[Edit]:
    """Yield an edit for each segment of `text`, from the token at `first_token_index` on."""

    def convert_token(token: Token) -> SegmentPart:
        raw = text[token.start : token.end]
        if token.kind == "text":
            return unescape(raw) if preserve_whitespace else _WHITESPACE.sub(" ", unescape(raw))
        if token.kind in ("open", "close"):
            return InlineCode(raw, "open" if token.kind == "open" else "close", token.name)
        return InlineCode(raw, "word" if token.kind == "protected" else "standalone")

    tokens = islice(_merge_protected_tokens(tokenize_html(text)), first_token_index, None)
    for run in _split_inline_runs(text, tokens):
        parts = list(map(convert_token, run))
        partner_indices = match_paired_codes(parts)
        content_indices = [
            index
            for index, (token, part) in enumerate(zip(run, parts, strict=True))
            if index in partner_indices
            or token.kind == "protected"
            or (isinstance(part, str) and part.strip())
        ]
        if content_indices:
            raw = text[run[content_indices[0]].start : run[content_indices[-1]].end]
            start = run[content_indices[0]].start + len(raw) - len(raw.lstrip())
            end = start + len(raw.strip())
            run = [
                token
                if start <= token.start and token.end <= end
                else replace(token, start=max(token.start, start), end=min(token.end, end))
                for token in run[content_indices[0] : content_indices[-1] + 1]
            ]
            yield start, end, build_segment(map(convert_token, run), _escape_text, raw.strip())


def _split_inline_runs(text: str, tokens: Iterable[Token]) -> Iterator[list[Token]]:
    """Split `tokens` at block elements, untranslated text, and links without prose (menus)."""
    run: list[Token] = []
    in_link = has_link = has_prose = False
    for token in tokens:
        starts_menu_item = token.name == "a" and token.kind == "open" and has_link and not has_prose
        is_boundary = token.name in BLOCK_ELEMENTS or (
            token.kind == "text" and not token.is_translated
        )
        if is_boundary or starts_menu_item:
            yield run
            run, has_link, has_prose = [], False, False
        if token.name == "a":
            in_link, has_link = token.kind == "open", True
        elif token.kind == "text" and not in_link:
            has_prose |= any(map(str.isalpha, unescape(text[token.start : token.end])))
        if not is_boundary:
            run.append(token)
    yield run


def _merge_protected_tokens(tokens: list[Token]) -> Iterator[Token]:
    """Replace each element that contains nothing to translate by one token."""
    translated_counts = list(
        accumulate(token.kind == "text" and token.is_translated for token in tokens)
    )
    index = 0
    while index < len(tokens):
        token = tokens[index]
        has_translated_text = translated_counts[token.last_index] > translated_counts[index]
        if token.kind != "text" and not token.is_translated and not has_translated_text:
            # An inline image is not a word of the sentence.
            kind = "standalone" if token.name == "svg" else "protected"
            token, index = (
                replace(token, kind=kind, end=tokens[token.last_index].end),
                token.last_index,
            )
        yield token
        index += 1


def _escape_text(text: str) -> str:
    return escape(text, quote=False).replace("\xa0", "&nbsp;")

"""Translation of the messages in JSON localization files. Only string values change."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nmtflow.config.names import parse_language_tag
from nmtflow.corpus.languages import score_language_match
from nmtflow.documents.messages import parse_message
from nmtflow.documents.template import TranslateFunction, translate_templates
from nmtflow.utils.errors import UserError

_STRING = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")')
_NON_ASCII_ESCAPE = re.compile(r"\\u(?!00[0-7])")
_NOT_PROSE = re.compile(
    r"#[0-9A-Fa-f]{3,8}|ltr|rtl|(?:\.{0,2}/|mailto:|tel:|data:)\S*|[\w.+-]+@[\w.-]+"
    r"|\S+\.(?:png|jpe?g|gif|svg|webp|ico)"
)
_METADATA_KEYS_BY_TEXT_KEY = {
    "message": {"description", "placeholders", "example"},
    "string": {"developer_comment", "context", "character_limit"},
    "translation": {"notes", "context", "limit", "tags"},
}
"""The entries of Chrome's messages.json, and of FormatJS's Transifex and Lokalise formats."""


class _Members(list[tuple[str, Any]]):
    """The members of a JSON object in document order, including those with duplicate keys."""


def translate_json(
    text: str, translate: TranslateFunction, display_name: str, languages: tuple[str, str]
) -> str:
    """Translate the messages in `text`, and set its locale field to the target language."""
    root = _parse_json(text, display_name)
    # The parser has validated the text, so every odd piece is a key or a string value.
    pieces = _STRING.split(text)
    strings = list(_iter_strings(root, _find_text_key(root, display_name)))
    values = {
        2 * index + 1: value
        for index, (role, value) in enumerate(strings)
        if role == "message" and not _NOT_PROSE.fullmatch(value)
    }
    results = translate_templates(list(map(parse_message, values.values())), translate)
    changes = {
        index: result
        for (index, value), result in zip(values.items(), results, strict=True)
        if result != value
    }
    for index, (role, value) in enumerate(strings):
        if role == "locale" and score_language_match(value, languages[0]):
            tag = str(parse_language_tag(languages[1]) or languages[1])
            is_arb = strings[index - 1][1] == "@@locale"
            changes[2 * index + 1] = tag.replace("-", "_") if is_arb else tag
    escapes_non_ascii = text.isascii() and bool(_NON_ASCII_ESCAPE.search(text))
    for index, value in changes.items():
        literal = json.dumps(value, ensure_ascii=escapes_non_ascii)
        # An unpaired surrogate can only be written as an escape.
        pieces[index] = literal.encode(errors="backslashreplace").decode()
    return "".join(pieces)


def _parse_json(text: str, display_name: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_Members, parse_int=float)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{display_name}, line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}."
        ) from None
    except RecursionError:
        raise UserError(f"{display_name}: the JSON values are nested too deeply.") from None


def _find_text_key(root: Any, display_name: str) -> str:
    """Return the key under which all top-level entries have their message, if there is one."""
    members = root if isinstance(root, _Members) else []
    values = [value for key, value in members if key not in ("$schema", "smartling")]
    if values and all(map(_is_compiled_message, values)):
        raise UserError(
            f"{display_name} has compiled FormatJS messages. Translate the file that "
            "`formatjs extract` wrote, and compile the result."
        )
    key_sets = [set(dict(value)) if isinstance(value, _Members) else set() for value in values]
    for text_key, metadata_keys in _METADATA_KEYS_BY_TEXT_KEY.items():
        if key_sets and all(keys - metadata_keys == {text_key} for keys in key_sets):
            return text_key
    return ""


def _is_compiled_message(value: Any) -> bool:
    return type(value) is list and all(
        isinstance(node, _Members) and isinstance(dict(node).get("type"), float)
        for node in value or [None]
    )


def _iter_strings(root: Any, text_key: str) -> Iterator[tuple[str, str]]:
    """Yield (role, string) for the keys and string values of `root`, in document order.

    The role is `message`, `locale` or `other`.
    """
    stack = [(root, "message", 0)]
    while stack:
        value, role, depth = stack.pop()
        if isinstance(value, str):
            yield role, value
        elif isinstance(value, _Members):
            members = dict(value)
            for key, child in reversed(value):
                is_message = role == "message" and _is_message_key(key, members, text_key, depth)
                child_role = "message" if is_message else "other"
                if depth == 0 and key in ("@@locale", "locale") and _is_locale(child):
                    child_role = "locale"
                stack += [(child, child_role, depth + 1), (key, "other", depth)]
        elif isinstance(value, list):
            stack += [(child, role, depth + 1) for child in reversed(value)]


def _is_message_key(key: str, members: dict[str, Any], text_key: str, depth: int) -> bool:
    """Return whether the value at `key` of the object with `members` may contain messages."""
    if "defaultMessage" in members:
        return key == "defaultMessage"
    if text_key and depth == 1 and isinstance(members.get(text_key), str):
        return key == text_key
    is_arb_metadata = key.startswith("@@") or (
        key[:1] == "@" and isinstance(members[key], _Members)
    )
    return not (is_arb_metadata or key in ("$schema", "smartling"))


def _is_locale(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[a-z]{2,3}(?:[-_]\w+)*", value))

"""Interpret the header row of a table, or the keys of a JSON record."""

import re
from collections.abc import Sequence

from babel.localedata import exists

from nmtflow.config.names import get_base_language
from nmtflow.corpus.languages import find_language_pair_indices, resolve_language_label

ColumnNames = tuple[str, str] | None
Languages = tuple[str, str]

MAX_NAME_LENGTH = 40
_CONTENT_WORDS = "text|string|sentence|segment|term|name|word|phrase"
_SOURCE_ROLE, _GENERIC_SOURCE_ROLE, _TARGET_ROLE, _REFERENCE_ROLE = (
    re.compile(rf"(?:{role})[ _-]?(?:{_CONTENT_WORDS})?s?")
    for role in ("source|src", "original|name|term", "target|tgt|trg|translation", "reference")
)
_LANGUAGE_ROLES = [
    re.compile(rf"(?:{role})[ _-]?(?:lang|language|locale)")
    for role in ("source|src", "target|tgt|trg")
]
_GENERIC_WORD = re.compile(
    rf"(?<![^\W_])(?:{_CONTENT_WORDS}|source|src|target|tgt|trg|translation|original)s?(?![^\W_])"
)
_QUALIFIED_NAME = re.compile(r"\w+?(?:[_.:]| ?[(\[])([a-z]{2,3}(?:[-_]\w{2,4})?)[)\]]?")


def find_named_columns(
    names: Sequence[str], languages: Languages, columns: ColumnNames, is_first_row: bool = True
) -> tuple[int, int] | None:
    """Return the source and target indices in the header `names`, or None.

    Match the configured `columns` if set; otherwise match by language, then by role. Unless
    `is_first_row` is set, roles that are ordinary dictionary entries, such as `name`, are ignored.
    """
    names = [name.strip().lower() for name in names]
    if columns:
        source_name, target_name = (name.strip().lower() for name in columns)
        return (
            (names.index(source_name), names.index(target_name))
            if {source_name, target_name} <= set(names)
            else None
        )
    codes_by_column = [_list_column_languages(name, languages) for name in names]
    for reading_count in (1, 2, 3):
        labels = [next(filter(None, codes[:reading_count]), "") for codes in codes_by_column]
        if indices := find_language_pair_indices(labels, *languages):
            return indices
    role_pairs = [(_SOURCE_ROLE, _TARGET_ROLE), (_SOURCE_ROLE, _REFERENCE_ROLE)]
    role_pairs += [(_GENERIC_SOURCE_ROLE, _TARGET_ROLE)] * is_first_row
    return next(filter(None, (_find_roles(names, patterns) for patterns in role_pairs)), None)


def find_language_columns(names: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of the columns that hold each row's source and target language codes."""
    return _find_roles([name.strip().lower() for name in names], _LANGUAGE_ROLES)


def is_header_of_other_languages(names: Sequence[str], languages: Languages) -> bool:
    """Return whether the row `names`, which does not match `languages`, names other languages.

    It does if it names two languages, or one of `languages` beside a word that is not recognized.
    A dictionary entry such as `German,allemand` names the same language twice.
    """
    codes = [
        next(filter(None, _list_column_languages(name.strip().lower(), languages)), "")
        for name in names
        if name.strip()
    ]
    base_codes = set(map(get_base_language, filter(None, codes)))
    if not base_codes.isdisjoint(map(get_base_language, languages)):
        is_unrecognized_word = not all(codes) and all(len(name.split()) < 2 for name in names)
        return len(base_codes) > 1 or is_unrecognized_word
    return len(base_codes) > 1 and all(map(exists, base_codes))


def _list_column_languages(name: str, languages: Languages) -> list[str]:
    """Return the language code, or "", in three readings of `name`, from strict to lenient.

    They read names such as `French`, `term_fr` and `label_fr`.
    """
    if len(name) > MAX_NAME_LENGTH:
        return []
    remainder = _GENERIC_WORD.sub("", name).strip(" _-.:")
    if bracketed := re.fullmatch(r"[(\[](.*)[)\]]", remainder):
        remainder = bracketed[1]
    qualified_name = _QUALIFIED_NAME.fullmatch(name)
    labels = [name * (remainder == name), remainder, qualified_name[1] if qualified_name else ""]
    return [resolve_language_label(label, *languages) for label in labels]


def _find_roles(names: list[str], patterns: Sequence[re.Pattern[str]]) -> tuple[int, int] | None:
    source_indices, target_indices = (
        [index for index, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in patterns
    )
    return (source_indices[0], target_indices[0]) if source_indices and target_indices else None

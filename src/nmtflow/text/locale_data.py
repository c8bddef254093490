"""Unicode's algorithms and CLDR's data for a language, from ICU."""

import re
import threading
from functools import cache, lru_cache
from typing import Any

import icu  # type: ignore[import-untyped]

from nmtflow.config.names import get_base_language

_ASTRAL_CHARACTER = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")
# U_TITLECASE_WHOLE_STRING, U_TITLECASE_NO_LOWERCASE and U_TITLECASE_NO_BREAK_ADJUSTMENT
_FIRST_LETTER_ONLY = 0x20 | 0x100 | 0x200


def convert_to_lowercase(language: str, text: str) -> str:
    return str(icu.CaseMap.toLower(_get_locale(language), text))


def convert_to_uppercase(language: str, text: str) -> str:
    return str(icu.CaseMap.toUpper(_get_locale(language), text))


def capitalize_first_letter(language: str, text: str) -> str:
    """Return `text` with its first letter in title case: Turkish İzin, Dutch IJs."""
    return str(icu.CaseMap.toTitle(_get_locale(language), _FIRST_LETTER_ONLY, text))


def get_quotation_marks(language: str) -> list[tuple[str, str]]:
    """Return the primary and the alternate pair of quotation marks."""
    marks = list(map(icu.LocaleData(_get_locale(language).getName()).getDelimiter, range(4)))
    return [(marks[0], marks[1]), (marks[2], marks[3])]


@cache
def has_ordinal_period(language: str) -> bool:
    """Return whether `language` writes an ordinal number with a period, as in German `3.`."""
    formatter = icu.RuleBasedNumberFormat(icu.URBNFRuleSetTag.ORDINAL, _get_locale(language))
    return bool(formatter.format(3).endswith("."))


def find_sentence_breaks(language: str, text: str) -> list[int]:
    """Return the end offset of each sentence of `text`, by Unicode Standard Annex 29."""
    iterator = _get_sentence_iterator(language, threading.get_ident())
    # ICU counts UTF-16 code units, so each character must take exactly one.
    iterator.setText(_ASTRAL_CHARACTER.sub("\ufffd", text))
    return list(iterator)


@lru_cache(maxsize=64)
def _get_sentence_iterator(language: str, thread_id: int) -> Any:
    """An iterator holds its text, so each `thread_id` needs a separate one."""
    return icu.BreakIterator.createSentenceInstance(_get_locale(language))


@cache
def _get_locale(language: str) -> Any:
    """For a language that it lacks, ICU would use the locale of the process; use English."""
    base_language = get_base_language(language)
    if base_language not in icu.Locale.getAvailableLocales():
        return icu.Locale("en")
    return icu.Locale("_".join([base_language, *re.split("[-_]", language)[1:]]))

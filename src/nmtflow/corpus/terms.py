"""Read a user's dictionary or name list from CSV, TSV or TBX."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from nmtflow.config.data import ReaderConfig
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.formats.table import read_rows
from nmtflow.corpus.locate import get_format_suffix
from nmtflow.corpus.read import collapse_spaces, read_raw_units
from nmtflow.corpus.term_tokens import split_term
from nmtflow.corpus.text_file import UNDECODABLE_MARKER, TextFile
from nmtflow.utils.errors import UserError

logger = logging.getLogger(__name__)

MAX_REPORTED_ENTRIES = 20
"""The number of skipped entries, and of conflicts, that are listed. The rest are counted."""
_CONTROL_PATTERN = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")
_SKIP_CAUSES = {
    "untranslated": "it has no translation",
    "unconfirmed": "it is not confirmed",
    "deprecated": "all of its translations are deprecated",
    "above header": "it is above the header",
    "other languages": "it is for another language pair",
}


def read_terms(path: Path, source_language: str, target_language: str) -> dict[str, str]:
    """Return each term's first translation."""
    return {
        term: translations[0]
        for term, translations in read_term_candidates(
            path, source_language, target_language
        ).items()
    }


def read_term_candidates(
    path: Path, source_language: str, target_language: str
) -> dict[str, list[str]]:
    """Return the distinct translations of each term, in file order.

    Log a warning for each skipped entry and each term with several translations. Raise UserError
    for an entry that cannot be read unambiguously.
    """
    terms: dict[str, list[str]] = {}
    first_units: dict[tuple[str, ...], TranslationUnit] = {}
    skipped_entries, conflicts = [], []
    for unit in _read_valid_units(path, source_language, target_language):
        tokens = split_term(unit.source)
        if unit.drop_reason or not tokens or not unit.target:
            cause = _SKIP_CAUSES.get(unit.drop_reason, "one side is empty")
            skipped_entries.append(
                f"{_format_location(path, unit)}: skipped {unit.source or unit.target!r}, "
                f"because {cause}."
            )
            continue
        first_unit = first_units.setdefault(tokens, unit)
        translations = terms.setdefault(first_unit.source, [])
        if unit.target not in translations:
            translations.append(unit.target)
            if unit is not first_unit:
                conflicts.append(
                    f"{_format_location(path, unit)}: {unit.source!r} has the translation "
                    f"{unit.target!r}, but the earlier {first_unit.target!r} takes precedence."
                )
    if not terms:
        summary = f"{path} has no usable term for {source_language}-{target_language}."
        raise UserError(" ".join([summary, *skipped_entries[:1]]))
    _log_problems(path, skipped_entries, "entries are skipped")
    _log_problems(path, conflicts, "translations are in conflict")
    _log_legacy_encoding(TextFile(path, [source_language, target_language]), terms)
    return terms


def read_names(path: Path, source_language: str, target_language: str) -> dict[str, str]:
    """Return each row's name and translation: the second column, or else the name itself."""
    file = TextFile(path, [source_language, target_language])
    rows: Iterator[list[str]] = (
        read_rows(file, prefer_tabs=False)
        if get_format_suffix(path.name) == ".csv"
        else (line.split("\t") for line in file.iter_lines())
    )
    stripped_rows = ([cell.strip() for cell in row if cell.strip()] for row in rows)
    return {row[0]: row[:2][-1] for row in stripped_rows if row}


def _read_valid_units(
    path: Path, source_language: str, target_language: str
) -> Iterator[TranslationUnit]:
    """Yield the cleaned units of `path`, including those to be skipped."""
    for unit in read_raw_units([path], source_language, target_language, ReaderConfig()):
        if UNDECODABLE_MARKER in unit.source + unit.target:
            raise UserError(
                f"{_format_location(path, unit)}: invalid bytes for the file's encoding. Save the "
                "dictionary as UTF-8."
            )
        if unit.drop_reason == "extra columns":
            raise UserError(
                f"{_format_location(path, unit)}: the row of {unit.source!r} has too many cells. "
                "Quote a cell that contains the delimiter, or name each column in a header."
            )
        yield TranslationUnit(_clean_cell(unit.source), _clean_cell(unit.target), *unit[2:])


def _clean_cell(text: str) -> str:
    """Apply NFC and remove control characters. A translation's no-break spaces are retained."""
    if not text.isprintable() or "  " in text:
        text = _CONTROL_PATTERN.sub("", collapse_spaces(text))
    return unicodedata.normalize("NFC", text.strip())


def _format_location(path: Path, unit: TranslationUnit) -> str:
    return f"{path}, line {unit.line_number}" if unit.line_number else str(path)


def _log_problems(path: Path, messages: list[str], summary: str) -> None:
    for message in messages[:MAX_REPORTED_ENTRIES]:
        logger.warning(message)
    if len(messages) > MAX_REPORTED_ENTRIES:
        logger.warning(f"{path}: {len(messages) - MAX_REPORTED_ENTRIES:,} more {summary}.")


def _log_legacy_encoding(file: TextFile, terms: dict[str, list[str]]) -> None:
    """Warn with an example if `file` is not Unicode: a few terms may not identify a code page."""
    texts = (text for term, translations in terms.items() for text in (*translations, term))
    example = next((text for text in texts if not text.isascii()), None)
    if example and not (encoding := file.detect_encoding()).startswith("utf"):
        logger.warning(
            f"{file} is not in UTF-8, and is read as {encoding}. If {example!r} is misspelled, "
            "save the dictionary as UTF-8."
        )

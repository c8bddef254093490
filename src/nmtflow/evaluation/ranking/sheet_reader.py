"""Parsing of completed ranking sheets, in any row order and any supported file format."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from nmtflow.corpus.formats.table import read_rows
from nmtflow.corpus.locate import get_format_suffix
from nmtflow.corpus.pipes import spool_pipe
from nmtflow.corpus.text_file import TextFile, wrap_read_errors
from nmtflow.evaluation.ranking import ERROR_CATEGORIES, ERROR_SEVERITIES
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json

_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_EMPTY_VALUES = {"", "-", "–", "0", "none", "no", "n/a"}
_RANK = re.compile(r"(\d)(?:[.,]0*|st|nd|rd)?")
_ERROR = re.compile(r"(?:(\d+) ?[x×]? ?)?([a-z][a-z ]*?)(?:[ :(]*[x×]? ?(\d+)[x×)]?)?\.?")


class RankingKey(NamedTuple):
    path: Path
    systems: list[str]
    entries: dict[str, str]
    """The system name of each entry id."""


class Judgement(NamedTuple):
    system: str
    rank: int
    errors: Counter[tuple[str, str]]
    """Error counts by (category, severity)."""


def read_key(path: Path) -> RankingKey:
    try:
        with wrap_read_errors(path):
            key = read_json(path)
        return RankingKey(
            path,
            key["systems"],
            {entry_id: system for entry_id, (_, system) in key["entries"].items()},
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is not a key file written by `nmtflow rank export`.") from None


def read_sheet(path: Path, key: RankingKey) -> tuple[list[list[Judgement]], int]:
    """Return the ranked triplets of the sheet at `path` and the number of skipped triplets."""
    triplets: dict[str, dict[str, Judgement | None]] = defaultdict(dict)
    for row in _iter_records(path):
        entry_id = row["id"]
        if entry_id not in key.entries:
            raise UserError(f"{path}: {key.path} has no id {entry_id!r}. Is it this sheet's key?")
        if entry_id in triplets[entry_id[:-1]]:
            raise UserError(f"{path}: the id {entry_id} occurs more than once.")
        triplets[entry_id[:-1]][entry_id] = _parse_judgement(
            row, key.entries[entry_id], f"{path}, id {entry_id}"
        )
    ranked_triplets = []
    for triplet_id, judgements_by_id in triplets.items():
        if judgements := list(filter(None, judgements_by_id.values())):
            entry_ids = (triplet_id + letter for letter in "abc")
            if unranked_ids := [
                entry_id
                for entry_id in entry_ids
                if entry_id in key.entries and not judgements_by_id.get(entry_id)
            ]:
                raise UserError(
                    f"{path}, id {unranked_ids[0]}: the rank is empty, but another "
                    "translation of the same sentence is ranked. Rank all of them or none."
                )
            ranked_triplets.append(judgements)
    return ranked_triplets, len(triplets) - len(ranked_triplets)


def _parse_judgement(row: dict[str, str], system: str, location: str) -> Judgement | None:
    """Return the judgement in `row`, or None if it is unranked. `location` prefixes errors."""
    errors: Counter[tuple[str, str]] = Counter()
    for severity in ERROR_SEVERITIES:
        cell = row.get(f"{severity} errors", "")
        for item in re.split("[,;+]", "" if cell in _EMPTY_VALUES else cell):
            if item.strip():
                category, count = _parse_error_item(item.strip(), location)
                errors[category, severity] += count
    if row["rank"] in _EMPTY_VALUES - {"0"}:
        if errors:
            raise UserError(f"{location}: errors are marked, but the rank is empty.")
        return None
    if not (match := _RANK.fullmatch(row["rank"])) or not 1 <= int(match[1]) <= 3:
        raise UserError(f"{location}: the rank is {row['rank']!r}. Write 1, 2 or 3.")
    return Judgement(system, int(match[1]), errors)


def _parse_error_item(item: str, location: str) -> tuple[str, int]:
    """Parse an item such as `2 case` into (category, count)."""
    if match := _ERROR.fullmatch(item):
        words = match[2].replace("fluency", "order").split()
        categories = {name for name in ERROR_CATEGORIES for word in words if word[:4] == name[:4]}
        if len(categories) == 1:
            return categories.pop(), int(match[1] or match[3] or 1)
    raise UserError(
        f"{location}: {item!r} is not one category of error. Separate categories with commas. "
        f"Valid categories: {', '.join(ERROR_CATEGORIES)}."
    )


def _iter_records(path: Path) -> Iterator[dict[str, str]]:
    """Yield the lowercased rows below the header, by column name. Skip comment and total rows."""
    for table in _iter_tables(path):
        rows = ([" ".join(cell.lower().split()) for cell in row] for row in table)
        if header := next((row for row in rows if {"id", "rank"} <= set(row)), None):
            for row in rows:
                record = dict.fromkeys(header, "") | dict(zip(header, row, strict=False))
                is_ranked = record["rank"] and record.get("translation") and row != header
                if is_ranked or re.search(r"-\d+[abc]$", record["id"]):
                    yield record
            return
    raise UserError(f"{path} has no header row with Id and Rank. Save its Ranking sheet.")


def _iter_tables(path: Path) -> Iterator[list[list[str]]]:
    if (suffix := get_format_suffix(spool_pipe(path).name)) not in _WORKBOOK_SUFFIXES:
        yield list(read_rows(TextFile(path), prefer_tabs=suffix != ".csv"))
        return
    try:
        with wrap_read_errors(path), spool_pipe(path).open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        for sheet_name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False).to_python()
            yield [[str(cell).removesuffix(".0") for cell in row] for row in rows]
    except CalamineError as error:
        raise UserError(f"{path} cannot be read as a spreadsheet: {error}.") from None

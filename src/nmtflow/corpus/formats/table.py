"""TSV and CSV, as written by scripts or exported from spreadsheets."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal, NamedTuple

from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.formats.header import (
    ColumnNames,
    Languages,
    find_language_columns,
    find_named_columns,
    is_header_of_other_languages,
)
from nmtflow.corpus.languages import find_language_pair_indices
from nmtflow.corpus.text_file import TextFile
from nmtflow.utils.errors import UserError

Row = list[str]

SAMPLE_LINE_COUNT = 2000
MAX_HEADER_ROWS = 10
csv.field_size_limit(1 << 24)


class TableLayout(NamedTuple):
    start_row: int
    """The index of the first data row."""
    text_columns: tuple[int, int]
    column_count: int
    language_columns: tuple[int, int] | None = None
    """The columns that give the source and target language of each row, if there are any."""


def read_table(
    file: TextFile,
    source_language: str,
    target_language: str,
    columns: ColumnNames,
    prefer_tabs: bool,
) -> Iterator[TranslationUnit]:
    languages = source_language, target_language
    rows = _read_numbered_rows(file, prefer_tabs)
    first_rows = list(islice(rows, 100))
    start_row, (source_column, target_column), column_count, language_columns = _detect_layout(
        file, [row for _, row in first_rows], languages, columns
    )
    for line_number, row in first_rows[: max(0, start_row - 1)]:
        if len(cells := list(filter(str.strip, row))) > 1:
            yield TranslationUnit(cells[0], " ".join(cells[1:]), "above header", "", line_number)
    min_cell_count = max(source_column, target_column, *(language_columns or ())) + 1
    for line_number, row in chain(first_rows[start_row:], rows):
        if len(row) > column_count and any(map(str.strip, row[column_count:])):
            yield TranslationUnit(row[0], " ".join(row[1:]), "extra columns", "", line_number)
            continue
        row += [""] * (min_cell_count - len(row))
        source, target, drop_reason = row[source_column], row[target_column], ""
        if language_columns and all(labels := [row[index] for index in language_columns]):
            direction = find_language_pair_indices(labels, *languages)
            source, target = (target, source) if direction == (1, 0) else (source, target)
            drop_reason = "" if direction else "other languages"
        yield TranslationUnit(source, target, drop_reason, "", line_number)


def read_rows(file: TextFile, prefer_tabs: bool) -> Iterator[Row]:
    """Yield the non-empty rows of `file`, detecting its delimiter and quoting."""
    return (row for _, row in _read_numbered_rows(file, prefer_tabs))


def _read_numbered_rows(file: TextFile, prefer_tabs: bool) -> Iterator[tuple[int, Row]]:
    """Yield each non-empty row with the number of its first line."""
    with file.open_text() as text:
        sample = list(islice(text, SAMPLE_LINE_COUNT))
        if len(sample) == 1 and sample[0].count("\r") > 1:
            sample = [f"{line}\n" for line in sample[0].split("\r")]
        lines = (line.rstrip("\r\n").replace("\r", " ") + "\n" for line in chain(sample, text))
        delimiter = _detect_delimiter(sample, prefer_tabs)
        if delimiter == "\t" and not _is_quoted(sample):
            rows: Iterable[tuple[int, Row]] = enumerate(
                (line[:-1].split("\t") for line in lines), 1
            )
        else:
            rows = _parse_csv(file, lines, delimiter)
        yield from (item for item in rows if any(map(str.strip, item[1])))


def _parse_csv(file: TextFile, lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, Row]]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    line_number = 1
    try:
        for row in reader:
            yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{file}, line {line_number}: a quoted cell is not closed properly ({error}). "
            'Inside quotes, write a quote as "".'
        ) from None


def _detect_delimiter(sample: list[str], prefer_tabs: bool) -> str:
    """Return the delimiter that gives the most rows the same column count, 2 or more."""

    def count_consistent_rows(delimiter: str) -> int:
        quoting: Literal[0, 3] = (
            csv.QUOTE_NONE if delimiter == "\t" and not _is_quoted(sample) else csv.QUOTE_MINIMAL
        )
        lines = (line.replace("\r", "") for line in sample)
        reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
        return max(Counter(len(row) for row in reader if len(row) > 1).values(), default=0)

    nonempty_count = sum(1 for line in sample if line.strip())
    # Running text contains commas but no tabs, so tabs are stronger evidence.
    if sum("\t" in line for line in sample) >= (0.3 if prefer_tabs else 0.9) * nonempty_count:
        return "\t"
    best_delimiter = max("\t;|,", key=count_consistent_rows)
    # Do not split a single column of running text at its commas.
    return (
        best_delimiter
        if count_consistent_rows(best_delimiter) >= 0.7 * nonempty_count or not prefer_tabs
        else "\t"
    )


def _is_quoted(sample: list[str]) -> bool:
    """Return whether a TSV `sample` uses spreadsheet quoting, as opposed to literal quotes."""
    text = "".join(sample).replace("\r\n", "\n")
    quoted_cell_pattern = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)(?:"(?![^\t\n])|\Z)')
    cells, unquoted_text = quoted_cell_pattern.findall(text), quoted_cell_pattern.sub("", text)
    needs_quoting = any(re.search('["\t\n,]', cell) for cell in cells) or not unquoted_text.strip()
    return bool(cells) and '"' not in unquoted_text and needs_quoting


def _detect_layout(
    file: TextFile, first_rows: list[Row], languages: Languages, columns: ColumnNames
) -> TableLayout:
    if not first_rows:
        return TableLayout(0, (0, 1), 2)
    numbered_columns = None
    if columns and all(name.isdigit() and int(name) > 0 for name in columns):
        numbered_columns, columns = (int(columns[0]) - 1, int(columns[1]) - 1), None
    nonempty_columns = [
        tuple(index for index, cell in enumerate(row) if cell.strip()) for row in first_rows
    ]
    # Single-cell rows above the data are a title.
    start_row = next(
        (row_index for row_index, indices in enumerate(nonempty_columns) if len(indices) > 1), 0
    )
    for row_index, row in enumerate(first_rows[:MAX_HEADER_ROWS]):
        if len(nonempty_columns[row_index]) > 1 and (
            header_indices := find_named_columns(row, languages, columns, row_index == start_row)
        ):
            return TableLayout(
                row_index + 1,
                numbered_columns or header_indices,
                len(row),
                find_language_columns(row),
            )
    if numbered_columns:
        return TableLayout(start_row, numbered_columns, max(map(len, first_rows)))
    row_preview = ", ".join(cell[:20] for cell in first_rows[start_row])
    if not columns and is_header_of_other_languages(first_rows[start_row], languages):
        raise UserError(
            f"{file}: the header ({row_preview}) does not name the languages {languages[0]} and "
            f"{languages[1]}. If the file is for these, give it a header with their codes."
        )
    most_common = Counter(indices for indices in nonempty_columns if len(indices) > 1).most_common(
        1
    )
    if not columns and most_common and len(indices := most_common[0][0]) == 2:
        return TableLayout(start_row, (indices[0], indices[1]), indices[1] + 1)
    raise UserError(
        f"{file}: cannot identify the {languages[0]} and {languages[1]} columns from the "
        f"first row ({row_preview}). Name them in a header, or set `columns` to their names or "
        "numbers."
    )

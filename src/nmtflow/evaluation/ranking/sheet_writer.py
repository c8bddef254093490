"""Sampling of shuffled triplets of system outputs, and their export as spreadsheets."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from xlsxwriter import Workbook
from xxhash import xxh3_64_hexdigest

from nmtflow.evaluation.ranking import ERROR_CATEGORIES
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import create_directory_atomically, write_json

KEY_FILE_NAME = "key.json"
COLUMN_WIDTHS = {
    "Id": 14,
    "Source": 55,
    "Translation": 55,
    "Rank": 8,
    "Minor errors": 22,
    "Major errors": 22,
}
MAX_CELL_LENGTH = 32_000
INSTRUCTIONS = [
    "Rank the translations of each sentence: 1 is the best. Accuracy comes first, then fluency.",
    "Give the same rank if you cannot decide. To skip a sentence, leave all its ranks empty.",
    "If you were asked to mark errors, list their categories, such as: meaning, 2 case",
    "An error is minor if the sentence can still be understood without the source.",
    "Leave the Id column as it is.",
]


class SheetEntry(NamedTuple):
    id: str
    """The triplet id followed by `a`, `b` or `c`."""
    line_index: int
    system: str


def write_sheets(
    sources: Sequence[str],
    outputs: Mapping[str, Sequence[str]],
    output_directory: Path,
    sentence_count: int,
    judge_count: int,
    seed: int,
) -> list[Path]:
    """Write one sheet per judge and the key file, and return the paths of the sheets.

    All sheets have the same sentences. Judges must not see the key, which maps ids to systems.
    """
    rows = enumerate(zip(sources, *outputs.values(), strict=True))
    eligible_indices = [
        index for index, row in rows if row[0].strip() and max(map(len, row)) <= MAX_CELL_LENGTH
    ]
    if not eligible_indices:
        raise UserError("The source has no sentence to rank.")
    # Entry ids include a hash of the inputs, so that the key of another export is rejected.
    export_hash = xxh3_64_hexdigest(
        repr((sources, outputs, sentence_count, judge_count, seed)).encode()
    )
    rng = random.Random(export_hash)
    line_indices = rng.sample(eligible_indices, min(sentence_count, len(eligible_indices)))
    sheets = {
        f"judge-{judge}.xlsx": list(
            sample_entries(line_indices, list(outputs), f"r{export_hash[:4]}-{judge}", rng)
        )
        for judge in range(1, judge_count + 1)
    }
    with create_directory_atomically(output_directory) as staging_directory:
        key = {
            entry.id: [entry.line_index + 1, entry.system]
            for sheet in sheets.values()
            for entry in sheet
        }
        write_json(
            staging_directory / KEY_FILE_NAME,
            {"format": 1, "systems": list(outputs), "entries": key},
        )
        for file_name, entries in sheets.items():
            texts = [
                (entry.id, sources[entry.line_index], outputs[entry.system][entry.line_index])
                for entry in entries
            ]
            _write_workbook(staging_directory / file_name, texts, min(3, len(outputs)))
    return [output_directory / file_name for file_name in sheets]


def sample_entries(
    line_indices: list[int], systems: list[str], id_prefix: str, rng: random.Random
) -> Iterator[SheetEntry]:
    """Yield one triplet of entries for each of `line_indices`, in random order.

    Each combination of three `systems` occurs equally often.
    """
    unused_combinations: list[tuple[str, ...]] = []
    for triplet_number, line_index in enumerate(rng.sample(line_indices, len(line_indices)), 1):
        unused_combinations = unused_combinations or list(
            combinations(systems, min(3, len(systems)))
        )
        combination = unused_combinations.pop(rng.randrange(len(unused_combinations)))
        for letter, system in zip("abc", rng.sample(combination, len(combination)), strict=False):
            yield SheetEntry(f"{id_prefix}-{triplet_number}{letter}", line_index, system)


def _write_workbook(path: Path, rows: list[tuple[str, str, str]], triplet_size: int) -> None:
    with Workbook(str(path)) as workbook:
        sheet, bold_format = workbook.add_worksheet("Ranking"), workbook.add_format({"bold": True})
        sheet.write_row(0, 0, COLUMN_WIDTHS, bold_format)
        sheet.freeze_panes(1, 0)
        for column, width in enumerate(COLUMN_WIDTHS.values()):
            sheet.set_column(column, column, width)
        band_formats = [_create_band_formats(workbook, color) for color in ("#FFFFFF", "#EEF4FC")]
        for row_index, row in enumerate(rows):
            text_format, input_format = band_formats[row_index // triplet_size % 2]
            for column in range(len(COLUMN_WIDTHS)):
                if column < len(row):
                    sheet.write_string(row_index + 1, column, row[column], text_format)
                else:
                    sheet.write_blank(row_index + 1, column, None, input_format)
        rank_validation = {"validate": "list", "source": list(range(1, triplet_size + 1))}
        sheet.data_validation(1, len(rows[0]), len(rows), len(rows[0]), rank_validation)
        instruction_sheet = workbook.add_worksheet("Instructions")
        instruction_sheet.set_column(0, 0, 14)
        instruction_sheet.write_column(0, 0, INSTRUCTIONS)
        for row_index, (category, description) in enumerate(
            ERROR_CATEGORIES.items(), len(INSTRUCTIONS) + 1
        ):
            instruction_sheet.write(row_index, 0, category, bold_format)
            instruction_sheet.write(row_index, 1, description)


def _create_band_formats(workbook: Any, color: str) -> tuple[Any, Any]:
    """Return the cell formats (text, judge's input) with the background `color`.

    The text format prevents a leading `=` from being interpreted as a formula.
    """
    properties = {"bg_color": color, "valign": "top", "border": 1, "border_color": "#D5DBE4"}
    properties |= {"text_wrap": True}
    return workbook.add_format(properties | {"quote_prefix": True}), workbook.add_format(properties)

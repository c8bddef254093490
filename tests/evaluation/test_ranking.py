import csv
import zipfile
from collections import Counter

import pytest
from project import run_nmtflow
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from nmtflow.evaluation.ranking.sheet_reader import read_key, read_sheet
from nmtflow.evaluation.ranking.sheet_writer import write_sheets
from nmtflow.evaluation.ranking.tables import iter_preference_rows
from nmtflow.utils.errors import UserError

SOURCES = [f"=SUM({index}; 1) für dich" for index in range(12)]
TEXTS = {"human": "best", "student": "+good", "teacher": "@good", "other": "-poor"}
OUTPUTS = {name: [f'{text}, "{index}"' for index in range(12)] for name, text in TEXTS.items()}


def read_workbook_rows(path):
    return (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )


def fill_sheet(path):
    header, *rows = read_workbook_rows(path)
    for row in rows:
        row[3] = 1 if "best" in row[2] else 2 if "good" in row[2] else 3
        row[4:] = ["2 case, Word order", "missing"] if "poor" in row[2] else ["", ""]
    return [header, *rows]


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.fixture
def sheet_path(tmp_path):
    return write_sheets(SOURCES, OUTPUTS, tmp_path / "out", 12, 1, 1)[0]


def test_sheet_is_blind_balanced_and_has_no_formula(sheet_path):
    with zipfile.ZipFile(sheet_path) as archive:
        content = b"".join(map(archive.read, archive.namelist())).decode()
    assert "<f>" not in content
    assert not any(name in content for name in ("human", "student", "teacher"))
    rows, key = read_workbook_rows(sheet_path)[1:], read_key(sheet_path.with_name("key.json"))
    assert {row[1] for row in rows} == set(SOURCES)
    assert all(row[2] == OUTPUTS[key.entries[row[0]]][SOURCES.index(row[1])] for row in rows)
    assert set(Counter(key.entries.values()).values()) == {9}
    assert len({name[-1] for name, system in key.entries.items() if system == "human"}) > 1


def test_rank_commands_print_preferences_and_error_counts(tmp_path):
    for name, lines in {"source": SOURCES, **OUTPUTS}.items():
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
    output_arguments = [f"{name}={name}" for name in OUTPUTS]
    run_nmtflow(
        "rank", "export", "source", *output_arguments, "--out", "out", "--judges", "2", cwd=tmp_path
    )
    with Workbook(tmp_path / "one.xlsx") as workbook:
        workbook.add_worksheet("Notes")
        worksheet = workbook.add_worksheet()
        for index, row in enumerate(fill_sheet(tmp_path / "out/judge-1.xlsx")):
            worksheet.write_row(index, 0, [row[0], *row[3:]])
    write_csv(tmp_path / "two.csv", fill_sheet(tmp_path / "out/judge-2.xlsx"))
    stdout = run_nmtflow(
        "rank", "results", "out/key.json", "one.xlsx", "two.csv", cwd=tmp_path
    ).stdout
    for line in (
        "human student +100.0 12 0 0", "student teacher +0.0 0 12 0", "other teacher -100.0 0 0 12",
        "case minor 0 0 0 36", "order minor 0 0 0 18", "missing major 0 0 0 18", "total both 0 0 0 72",
    ):  # fmt: skip
        assert line.split() in [row.split("\t") for row in stdout.splitlines()]


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8-sig", ",")]
)
def test_sorted_and_reformatted_sheet_gives_identical_preferences(sheet_path, encoding, delimiter):
    key, (header, *rows) = read_key(sheet_path.with_name("key.json")), fill_sheet(sheet_path)

    def read_preferences(path):
        return list(iter_preference_rows(read_sheet(path, key)[0], key.systems))

    expected = read_preferences(write_csv(sheet_path.with_name("clean.csv"), [header, *rows]))
    rows = [
        [row[0].upper(), *row[1:3], f" {row[3]},0", *row[4:]]
        for row in sorted(rows, key=lambda row: row[2])
    ]
    rows = [["My ranking"], [], [name.upper() for name in header], *rows, [], ["Done on Friday"]]
    assert (
        read_preferences(
            write_csv(sheet_path.with_name("edited.csv"), rows, encoding, delimiter=delimiter)
        )
        == expected
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (3, "", "Rank all of them or none"),
        (3, "good", "the rank is 'good'"),
        (3, "1.5", "the rank is '1.5'"),
        (0, "r0000-1-1a", "Is it this sheet's key"),
        (4, "ugly", "'ugly' is not one category"),
    ],
)
def test_invalid_cell_is_reported(sheet_path, column, value, message):
    rows = [
        [*row[:4], "", ""] if index else row for index, row in enumerate(fill_sheet(sheet_path))
    ]
    rows[1][column] = value
    with pytest.raises(UserError, match=message):
        read_sheet(
            write_csv(sheet_path.with_name("edited.csv"), rows),
            read_key(sheet_path.with_name("key.json")),
        )


def test_export_does_not_overwrite_existing_key(sheet_path):
    with pytest.raises(UserError, match="exists already"):
        write_sheets(SOURCES, OUTPUTS, sheet_path.parent, 12, 1, 2)

"""Training examples stored as flat integer files, which are memory-mapped for reading."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtflow.text.processor import EncodedSentence
from nmtflow.utils.arrays import Int32Array
from nmtflow.utils.files import read_json, write_json

TokenType = Literal["int32", "uint16"]
"""The stored type of the arrays `source` and `target`. It is also the suffix of their files."""


class TrainingExample(NamedTuple):
    source: EncodedSentence
    target: EncodedSentence
    alignment_spans: tuple[list[int], list[int]]
    """For each target token, the start and end of the span of source tokens aligned to it."""
    repeats: int = 1


class ExampleArrays(NamedTuple):
    """Concatenated examples. The field names are also the names of the stored files."""

    source: NDArray[np.integer[Any]]
    """[source tokens, 1 + factors]"""
    target: NDArray[np.integer[Any]]
    """[target tokens, 1 + factors + 2]; the last two columns are the alignment span."""
    examples: Int32Array
    """[examples, 3]: source length, target length, repeat count."""


def build_example_arrays(examples: Sequence[TrainingExample]) -> ExampleArrays:
    def concatenate_columns(rows: Iterable[Sequence[Sequence[int]]]) -> Int32Array:
        columns = [
            [value for sequence in column for value in sequence]
            for column in zip(*rows, strict=True)
        ]
        return np.ascontiguousarray(np.array(columns, np.int32, ndmin=2).T)

    sizes = [
        (len(example.source.ids), len(example.target.ids), example.repeats) for example in examples
    ]
    return ExampleArrays(
        concatenate_columns((example.source.ids, *example.source.factors) for example in examples),
        concatenate_columns(
            (example.target.ids, *example.target.factors, *example.alignment_spans)
            for example in examples
        ),
        np.array(sizes, np.int32).reshape(-1, 3),
    )


def list_array_files(token_type: TokenType) -> list[str]:
    """Return the file name of each field of ExampleArrays."""
    return [f"source.{token_type}", f"target.{token_type}", "examples.int32"]


def write_examples(
    output_directory: Path, chunks: Iterable[ExampleArrays], token_type: TokenType = "int32"
) -> None:
    """Every token id must fit in `token_type`. A position beyond its range is clipped."""
    output_directory.mkdir(parents=True, exist_ok=True)
    column_counts, max_value = {}, np.iinfo(token_type).max
    with ExitStack() as stack:
        files = [
            stack.enter_context((output_directory / file_name).open("wb"))
            for file_name in list_array_files(token_type)
        ]
        for *sides, examples in chunks:
            arrays = [*(np.minimum(side, max_value).astype(token_type) for side in sides), examples]
            for name, file, array in zip(ExampleArrays._fields, files, arrays, strict=True):
                if len(array):
                    file.write(array.tobytes())
                    column_counts[name] = array.shape[1]
    write_json(output_directory / "columns.json", column_counts)


def merge_column_counts(directories: Sequence[Path], output_directory: Path) -> None:
    """Describe the arrays in `output_directory`, which concatenate those of `directories`."""
    column_counts: dict[str, int] = {}
    for directory in directories:
        column_counts |= read_json(directory / "columns.json")
    write_json(output_directory / "columns.json", column_counts)


def read_examples(directory: Path) -> ExampleArrays:
    column_counts = read_json(directory / "columns.json")
    file_names = list_array_files("uint16" if (directory / "source.uint16").exists() else "int32")
    return ExampleArrays(
        *(
            np.asarray(np.memmap(directory / file_name, dtype, "r")).reshape(
                -1, column_counts[name]
            )
            for file_name in file_names
            for name, dtype in [file_name.split(".")]
        )
    )

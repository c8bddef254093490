"""Line-aligned text with one file per language, also inside an OPUS Moses zip archive."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.locate import find_language_file_index
from nmtflow.corpus.pipes import spool_pipe, spool_pipes
from nmtflow.corpus.stored_corpus import replace_line_breaks
from nmtflow.corpus.text_file import TextFile, wrap_read_errors
from nmtflow.utils.errors import UserError


def read_parallel_files(source_file: TextFile, target_file: TextFile) -> Iterator[TranslationUnit]:
    """Yield one unit per line. Trailing empty lines in one file are not a line count mismatch."""
    spool_pipes(source_file.path, target_file.path)
    line_pairs = zip_longest(source_file.iter_lines(), target_file.iter_lines())
    for line_index, (source, target) in enumerate(line_pairs):
        if source is None or target is None:
            is_extra_line_nonempty = [bool((source or target or "").strip())]
            is_extra_line_nonempty += (
                bool((extra_source or extra_target or "").strip())
                for extra_source, extra_target in line_pairs
            )
            if any(is_extra_line_nonempty):
                line_counts = [
                    line_index + len(is_extra_line_nonempty) * (side is not None)
                    for side in (source, target)
                ]
                raise UserError(
                    f"{target_file} has {line_counts[1]:,} lines but {source_file} has "
                    f"{line_counts[0]:,}. Parallel files must have the same line count."
                )
            return
        yield TranslationUnit(source, target)


def read_aligned_lines(
    path: Path, line_count: int, other_file_name: str, language: str
) -> list[str]:
    """Read a file parallel to the `line_count` lines of `other_file_name`, such as a reference."""
    lines = list(map(replace_line_breaks, TextFile(path, [language]).iter_lines()))
    if len(lines) < line_count or any(map(str.strip, lines[line_count:])):
        raise UserError(
            f"{path} has {len(lines):,} lines but {other_file_name} has {line_count:,}. Parallel "
            "files must have the same line count."
        )
    return lines[:line_count]


def read_zip(
    file: TextFile, source_language: str, target_language: str
) -> Iterator[TranslationUnit]:
    with wrap_read_errors(file.path), zipfile.ZipFile(spool_pipe(file.path)) as archive:
        member_names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    source_file, target_file = (
        replace(
            file,
            member=member_names[find_language_file_index(member_names, r".*\.", code, str(file))],
            languages=[code],
        )
        for code in (source_language, target_language)
    )
    return read_parallel_files(source_file, target_file)

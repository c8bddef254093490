"""JSON Lines, or a JSON array, with one record per pair.

A record is an object, flat or with the pair under `translation`, or a [source, target] list.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.formats.header import ColumnNames, find_named_columns
from nmtflow.corpus.text_file import UNDECODABLE_MARKER, TextFile
from nmtflow.utils.errors import UserError

CHUNK_SIZE = 1 << 16
MAX_RECORD_LENGTH = 1 << 22
_ARRAY_START = re.compile(r"\s*\[(?=\s*[\[{\]])")
_TOKEN_START = re.compile(r"[^\s,]")


def read_jsonl(
    file: TextFile, source_language: str, target_language: str, columns: ColumnNames
) -> Iterator[TranslationUnit]:
    @cache
    def find_key_indices(keys: tuple[str, ...]) -> tuple[int, int] | None:
        return find_named_columns(keys, (source_language, target_language), columns)

    with file.open_text() as text:
        is_array = _ARRAY_START.match(text.read(CHUNK_SIZE))
    position_unit = "record" if is_array else "line"
    for number, record in (_iter_array_records if is_array else _iter_line_records)(file):
        if isinstance(record, dict) and isinstance(record.get("translation"), dict):
            record = record["translation"]
        if isinstance(record, dict) and (key_indices := find_key_indices(tuple(record))):
            values = list(record.values())
            record = [values[key_indices[0]], values[key_indices[1]]]
        if not (isinstance(record, list) and len(record) == 2):
            raise UserError(
                f"{file}, {position_unit} {number}: the record has no keys {source_language} and "
                f"{target_language}. Set `columns` to the source and target keys."
            )
        if not all(isinstance(side, str | None) for side in record):
            raise UserError(f"{file}, {position_unit} {number}: both sides must be strings.")
        source, target = (_replace_lone_surrogates(side or "") for side in record)
        yield TranslationUnit(source, target)


def _iter_line_records(file: TextFile) -> Iterator[tuple[int, Any]]:
    for line_number, line in enumerate(file.iter_lines(), 1):
        if not line.strip():
            continue
        try:
            yield line_number, json.loads(line, strict=False)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(
                f"{file}, line {line_number}: not JSON, or neither an array of records nor one "
                f"record per line ({_describe_error(error)})."
            ) from None


def _iter_array_records(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Yield the 1-based number and the value of each array element, reading `file` in chunks."""
    decoder = json.JSONDecoder(strict=False)
    with file.open_text() as text:
        buffer, offset, record_number = text.read(CHUNK_SIZE).partition("[")[2], 0, 1
        while True:
            token = _TOKEN_START.search(buffer, offset)
            offset = token.start() if token else len(buffer)
            if buffer.startswith("]", offset):
                if (buffer[offset + 1 :] + text.read(CHUNK_SIZE)).strip():
                    raise UserError(f"{file}: not JSON: there is data after the end of the array.")
                return
            try:
                record, offset = decoder.raw_decode(buffer, offset)
            except (json.JSONDecodeError, RecursionError) as error:
                chunk = text.read(CHUNK_SIZE)
                if not chunk or len(buffer) - offset > MAX_RECORD_LENGTH:
                    raise UserError(
                        f"{file}, record {record_number}: not JSON ({_describe_error(error)})."
                    ) from None
                buffer, offset = buffer[offset:] + chunk, 0
                continue
            yield record_number, record
            record_number += 1


def _describe_error(error: Exception) -> str:
    return getattr(error, "msg", "nested too deeply")


def _replace_lone_surrogates(text: str) -> str:
    """Replace unpaired surrogates, which JSON escapes allow but no encoding can write."""
    return text if text.isprintable() else re.sub("[\ud800-\udfff]", UNDECODABLE_MARKER, text)

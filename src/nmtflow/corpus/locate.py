"""Resolve a path or prefix to corpus files, and detect their format."""

import re
from collections.abc import Sequence
from pathlib import Path

from nmtflow.config.data import CorpusFormat
from nmtflow.corpus.languages import find_best_language_matches
from nmtflow.utils.errors import UserError

COMPRESSION_SUFFIX_REGEX = r"(?:\.(?:gz|xz|zst|bz2))?"
FORMATS_BY_SUFFIX: dict[str, CorpusFormat] = {
    ".tsv": "tsv", ".tab": "tsv", ".txt": "tsv", ".csv": "csv", ".tmx": "tmx", ".xlf": "xliff",
    ".xliff": "xliff", ".sdlxliff": "xliff", ".mqxliff": "xliff", ".mxliff": "xliff", ".po": "po",
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".tbx": "tbx", ".zip": "text",
}  # fmt: skip


def get_format_suffix(file_name: str) -> str:
    """Return the lowercase suffix of `file_name`, ignoring any compression suffix."""
    return Path(
        re.sub(f"{COMPRESSION_SUFFIX_REGEX}$", "", file_name.lower(), count=1) or file_name
    ).suffix


def locate_corpus_files(path: Path, source_language: str, target_language: str) -> list[Path]:
    """Return `[path]` if it is a file, else the source and target files with prefix `path`."""
    if path.is_file():
        return [path]
    siblings = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    file_names = [sibling.name for sibling in siblings]
    prefix_regex = re.escape(path.name) + "[._-]"
    return [
        siblings[find_language_file_index(file_names, prefix_regex, language, f"{path}")]
        for language in (source_language, target_language)
    ]


def find_language_file_index(
    file_names: Sequence[str], prefix_regex: str, language: str, location: str
) -> int:
    pattern = re.compile(
        rf"{prefix_regex}([a-z]+(?:[-_@][a-z0-9]+){{0,2}})(?:\.txt)?{COMPRESSION_SUFFIX_REGEX}",
        re.IGNORECASE,
    )
    matches = [pattern.fullmatch(name) for name in file_names]
    indices = find_best_language_matches((match[1] if match else "" for match in matches), language)
    if len(indices) > 1:
        ambiguous_names = " and ".join(file_names[index] for index in indices)
        raise UserError(
            f"{location}: {ambiguous_names} all match the language {language}. Keep only one."
        )
    if not indices:
        similar_names = ", ".join(match[0] for match in matches if match)
        hint = f"Found only {similar_names}." if similar_names else "Check the path."
        raise UserError(
            f"{location}: no such file, and no file with this prefix ends in .{language}. {hint}"
        )
    return indices[0]


def detect_corpus_format(
    paths: Sequence[Path], configured_format: CorpusFormat | None
) -> CorpusFormat:
    if len(paths) == 2:
        return "text"
    suffix = get_format_suffix(paths[0].name)
    if corpus_format := configured_format or FORMATS_BY_SUFFIX.get(suffix):
        return corpus_format
    if suffix in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{paths[0]} is a workbook. Save the sheet as CSV.")
    raise UserError(
        f"{paths[0]}: cannot infer the format from the file name. For one file per language, give "
        "the prefix before the language code; otherwise set `format`."
    )

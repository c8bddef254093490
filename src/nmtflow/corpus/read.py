"""Stream a corpus in any supported format as sentence pairs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from xxhash import xxh3_64_intdigest

from nmtflow.config.data import ReaderConfig
from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.formats.jsonl import read_jsonl
from nmtflow.corpus.formats.parallel_text import read_parallel_files, read_zip
from nmtflow.corpus.formats.po import read_po
from nmtflow.corpus.formats.table import read_table
from nmtflow.corpus.formats.tbx import read_tbx
from nmtflow.corpus.formats.tmx import read_tmx
from nmtflow.corpus.formats.xliff import read_xliff
from nmtflow.corpus.locate import detect_corpus_format, locate_corpus_files
from nmtflow.corpus.pipes import spool_pipe
from nmtflow.corpus.stored_corpus import SentencePair, replace_line_breaks
from nmtflow.corpus.text_file import UNDECODABLE_MARKER, TextFile, wrap_read_errors
from nmtflow.utils.errors import UserError

MAX_UNDECODABLE_FRACTION = 0.001


def read_dataset(path: Path, source_language: str, target_language: str) -> Iterator[SentencePair]:
    """Yield the pairs at `path` (a file or a prefix) that have no drop reason."""
    units = read_units(
        locate_corpus_files(path, source_language, target_language),
        source_language,
        target_language,
        ReaderConfig(),
    )
    return ((unit.source, unit.target) for unit in units if not unit.drop_reason)


def read_units(
    paths: Sequence[Path], source_language: str, target_language: str, settings: ReaderConfig
) -> Iterator[TranslationUnit]:
    """Yield every unit of `paths` with single-line sides and its drop reason, if any."""
    newest_by_source = _index_newest_translations(
        read_raw_units(paths, source_language, target_language, settings), settings
    )
    undecodable_count = usable_count = first_undecodable = unit_number = 0
    raw_units = read_raw_units(paths, source_language, target_language, settings)
    for unit_number, (source, target, drop_reason, _, _) in enumerate(raw_units, 1):
        if drop_reason == "unconfirmed" and settings.unconfirmed:
            drop_reason = ""
        if UNDECODABLE_MARKER in source or UNDECODABLE_MARKER in target:
            undecodable_count += 1
            first_undecodable = first_undecodable or unit_number
            drop_reason = "broken bytes"
            source = source.replace(UNDECODABLE_MARKER, "\ufffd")
            target = target.replace(UNDECODABLE_MARKER, "\ufffd")
            if undecodable_count > 1000 and undecodable_count > unit_number / 10:
                break
        if (
            newest_by_source
            and not drop_reason
            and newest_by_source.get(_hash_source(source), ("", unit_number))[1] != unit_number
        ):
            drop_reason = "superseded"
        usable_count += not drop_reason
        yield TranslationUnit(collapse_spaces(source), collapse_spaces(target), drop_reason)
    location = " and ".join(map(str, paths))
    if undecodable_count > MAX_UNDECODABLE_FRACTION * unit_number:
        raise UserError(
            f"{location}: {undecodable_count:,} of {unit_number:,} pairs contain bytes that are "
            f"invalid in the file's encoding, starting at pair {first_undecodable:,}. Set "
            "`encoding` for this corpus."
        )
    if not usable_count:
        hint = " Set `unconfirmed: true` to read unconfirmed segments." if unit_number else ""
        raise UserError(f"{location}: there is no usable sentence pair.{hint}")


def read_raw_units(
    paths: Sequence[Path], source_language: str, target_language: str, settings: ReaderConfig
) -> Iterator[TranslationUnit]:
    """Yield the units of `paths` as the reader of their format produces them."""
    if len(paths) == 2:
        encoding = settings.encoding
        return read_parallel_files(
            TextFile(paths[0], [source_language], encoding),
            TextFile(paths[1], [target_language], encoding),
        )
    file = TextFile(paths[0], [source_language, target_language], settings.encoding)
    with wrap_read_errors(file.path):
        corpus_format = detect_corpus_format([spool_pipe(file.path)], settings.format)
    match corpus_format:
        case "text":
            return read_zip(file, source_language, target_language)
        case "tsv" | "csv":
            return read_table(
                file,
                source_language,
                target_language,
                settings.columns,
                prefer_tabs=corpus_format == "tsv",
            )
        case "jsonl":
            return read_jsonl(file, source_language, target_language, settings.columns)
        case _:
            readers = {"tmx": read_tmx, "xliff": read_xliff, "po": read_po, "tbx": read_tbx}
            return _mark_untranslated(
                readers[corpus_format](file, source_language, target_language)
            )


def _mark_untranslated(units: Iterator[TranslationUnit]) -> Iterator[TranslationUnit]:
    """Skip units that contain only markup, and mark those with an empty target as untranslated."""
    for unit in units:
        if strip_annotations(unit.source).strip():
            yield (
                unit
                if strip_annotations(unit.target).strip()
                else unit._replace(drop_reason="untranslated")
            )


def _index_newest_translations(
    units: Iterator[TranslationUnit], settings: ReaderConfig
) -> dict[int, tuple[str, int]]:
    """Map each source hash to the date and unit number of its newest usable translation."""
    newest_by_source: dict[int, tuple[str, int]] = {}
    for unit_number, unit in enumerate(units if settings.prefer_newest else (), 1):
        if unit.target.strip() and unit.drop_reason in ("", "unconfirmed" * settings.unconfirmed):
            source_hash = _hash_source(unit.source)
            newest_by_source[source_hash] = max(
                newest_by_source.get(source_hash, ("", 0)), (unit.date, unit_number)
            )
    return newest_by_source


def _hash_source(source: str) -> int:
    return xxh3_64_intdigest(collapse_spaces(source).encode())


def collapse_spaces(text: str) -> str:
    text = replace_line_breaks(text).strip(" ")
    return " ".join(filter(None, text.split(" "))) if "  " in text else text

"""Post-editing data in the WMT format: sources, drafts and post-edits in three files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nmtflow.config.data import ReaderConfig
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.locate import COMPRESSION_SUFFIX_REGEX
from nmtflow.corpus.read import read_units
from nmtflow.utils.errors import UserError

TRIPLE_SUFFIXES = ("src", "mt", "pe")


class PostEditTriple(NamedTuple):
    source: str
    draft: str
    reference: str


def locate_triples(prefix: Path) -> dict[str, Path]:
    siblings = sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else []
    paths_by_suffix = {}
    for suffix in TRIPLE_SUFFIXES:
        pattern = re.escape(prefix.name) + rf"[._-]{suffix}(\.txt)?{COMPRESSION_SUFFIX_REGEX}"
        paths = [path for path in siblings if re.fullmatch(pattern, path.name, re.IGNORECASE)]
        if len(paths) != 1:
            problem = (
                f"matches {' and '.join(path.name for path in paths)}" if paths else "is missing"
            )
            raise UserError(
                f"{prefix}.{suffix} {problem}. Post-editing requires exactly one file each of "
                "sources (.src), drafts (.mt) and post-edits (.pe)."
            )
        paths_by_suffix[suffix] = paths[0]
    return paths_by_suffix


def read_triples(
    paths: Mapping[str, Path], source_language: str, target_language: str
) -> Iterator[PostEditTriple]:
    """Yield the triples whose post-edit is not empty."""

    def read_with_post_edits(suffix: str, language: str) -> Iterator[TranslationUnit]:
        units = read_units([paths[suffix], paths["pe"]], language, target_language, ReaderConfig())
        return (unit for unit in units if unit.target)

    unit_pairs = zip(
        read_with_post_edits("src", source_language),
        read_with_post_edits("mt", target_language),
        strict=True,
    )
    return (
        PostEditTriple(source_unit.source, draft_unit.source, source_unit.target)
        for source_unit, draft_unit in unit_pairs
    )

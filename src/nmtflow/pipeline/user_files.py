"""Find the files of a dataset that a config names by a path or a prefix."""

from collections.abc import Callable
from pathlib import Path

from nmtflow.corpus.locate import FORMATS_BY_SUFFIX, get_format_suffix, locate_corpus_files
from nmtflow.corpus.text_file import COMPRESSION_SUFFIXES
from nmtflow.pipeline.data_catalog import Languages
from nmtflow.utils.errors import UserError


def locate_dataset(
    path: Path, languages: Languages, can_generate: Callable[[Path], bool] = lambda path: False
) -> list[Path]:
    """Return the file with both sides, or the file of each side.

    `can_generate` tells whether a rule writes a file that does not exist yet.
    """
    try:
        paths = locate_corpus_files(path, *languages)
    except UserError:
        prefixed = [
            [Path(f"{path}.{code}{end}") for code in languages]
            for end in ("", *COMPRESSION_SUFFIXES)
        ]
        paths = next(
            (
                candidates
                for candidates in [*prefixed, [path]]
                if all(file.exists() or can_generate(file) for file in candidates)
                and any(map(can_generate, candidates))
            ),
            [],
        )
        if not paths:
            raise
    if languages[0] != languages[1] or len(paths) == 2:
        return paths
    if get_format_suffix(path.name) in FORMATS_BY_SUFFIX.keys() - {".txt"}:
        raise UserError(f"{path} must be plain text in one language, with a sentence on each line.")
    return paths * 2

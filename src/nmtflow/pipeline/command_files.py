"""The files that a user's command depends on. Their contents are part of its cache key."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from nmtflow.config.commands import CommandConfig

SCRIPT_SUFFIXES = set(".py .sh .bash .pl .rb .js .lua .jl .r .awk .sed .yaml .yml .toml".split())


def find_command_files(settings: CommandConfig) -> dict[str, Path]:
    """Return `settings.files` and the scripts that `settings.command` names, by their given names.

    Any other file in the command line may be one that it writes, such as a log or a cache.
    """

    def resolve_name(name: str) -> Path:
        expanded_name = os.path.expanduser(os.path.expandvars(name))  # noqa: PTH111
        return Path(settings.working_directory or "", expanded_name)

    names = _iter_possible_paths(settings.command or "")
    scripts = [name for name in names if _is_script(resolve_name(name))]
    return {name: resolve_name(name) for name in sorted({*scripts, *(settings.files or ())})}


def _iter_possible_paths(command: str) -> Iterator[str]:
    for previous_word, word in pairwise(["", *shlex.split(command)]):
        yield word
        yield from re.split(r"[\s=;|&<>()]+", word)
        if previous_word == "-m":
            yield word.replace(".", "/") + ".py"


def _is_script(path: Path) -> bool:
    # A word may be too long for a file name, or name an unreadable file.
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return path.suffix.lower() in SCRIPT_SUFFIXES or file.read(2) == b"#!"
    return False

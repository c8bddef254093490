"""Config sections for the user's own programs: score filters, and a teacher that is a command."""

import shlex
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from nmtflow.config.base import BaseConfig, Name

RESERVED_FILTER_NAMES = ("read", "kept")
"""A filter's name is its drop reason, and the tables of drop reasons have these rows already."""


def _check_command(command: str) -> str:
    if not shlex.split(command):
        raise ValueError("the command is empty")
    return command


Command = Annotated[str, AfterValidator(_check_command)]


class CommandConfig(BaseConfig):
    """A program that prints one line for each line of its standard input."""

    command: Command | None = None
    """A Bash command line to use instead of a model. It reads one sentence per line, and prints one
    translation for each.
    """
    working_directory: str | None = None
    """The directory in which `command` runs. By default it is that of the config file."""
    files: list[str] | None = None
    """Files or directories that `command` reads, such as a model or a prompt, relative to
    `working_directory`. It runs again if one changes. The scripts that it names count already.
    """


class ScoreFilterConfig(CommandConfig):
    """Drops sentence pairs by the score that a program gives them."""

    command: Command
    """A Bash command line. It reads `source<TAB>target` lines, and prints one number for each."""
    min_score: float | None = None
    """Drop a pair if its score is below this."""
    max_score: float | None = None
    """Drop a pair if its score is above this."""

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.min_score is None and self.max_score is None:
            raise ValueError("set min_score, max_score or both")
        if (
            self.min_score is not None
            and self.max_score is not None
            and self.min_score > self.max_score
        ):
            raise ValueError(f"min_score {self.min_score} exceeds max_score {self.max_score}")
        return self

    def dump_limits(self) -> dict[str, float]:
        return self.model_dump(include={"min_score", "max_score"}, exclude_none=True)


def _remove_null_filters(filters: Any) -> Any:
    if not isinstance(filters, dict):
        return filters
    for name in filters.keys() & RESERVED_FILTER_NAMES:
        raise ValueError(f"a filter cannot be called {name}")
    return {name: settings for name, settings in filters.items() if settings is not None}


ScoreFilters = Annotated[
    dict[Name, ScoreFilterConfig] | None, BeforeValidator(_remove_null_filters)
]

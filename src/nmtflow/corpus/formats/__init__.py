"""One reader per corpus format. Each yields `TranslationUnit`s."""

from typing import NamedTuple


class TranslationUnit(NamedTuple):
    source: str
    target: str
    drop_reason: str = ""
    """Why the file itself excludes the pair, such as `unconfirmed`. Empty for a usable pair."""
    date: str = ""
    line_number: int = 0
    """The line at which a table row or a TBX term starts, and 0 in other formats."""

"""Exceptions that end a command with a message instead of a traceback."""

import re

# The second alternative is a password with an unescaped `/`, `?` or `#`, as opposed to a port.
_URL = re.compile(r"(https?://)(?:[^/\s]*@|[^/\s:\[]*:(?!\d+/)\S*@)?([^?\s]*)(?:\?\S*)?")


def redact_urls(text: str) -> str:
    """Remove the user information and the query from every URL in `text`."""
    return _URL.sub(r"\1\2", text)


class UserError(Exception):
    """An error that the user can fix. The message names the file, the position and the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_urls(message))


class Interrupted(BaseException):
    """The job received a stop request. Like KeyboardInterrupt, it bypasses `except Exception`."""

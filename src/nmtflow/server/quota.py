"""Admission control: a request is refused at once if the server has too much pending work."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.exceptions import HTTPException


@dataclass
class Quota:
    limit: int
    usage: int = 0

    @contextmanager
    def reserve_amount(self, amount: int) -> Iterator[None]:
        """Add `amount` to the usage within the context. Raise HTTP 503 if it exceeds the limit."""
        if self.usage + amount > self.limit:
            raise HTTPException(503, "The server is busy. Try again shortly.", {"Retry-After": "1"})
        self.usage += amount
        try:
            yield
        finally:
            self.usage -= amount

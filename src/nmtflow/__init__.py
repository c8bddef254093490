"""From parallel corpora to translation models, one command per language pair."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nmtflow.pipeline.paths import SNAKEFILE
    from nmtflow.translator import Translator

__all__ = ["SNAKEFILE", "Translator"]

# By default an idle OpenMP thread spins 300,000 times, and on busy cores it then displaces the
# thread that it waits for. libgomp reads this variable once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def __getattr__(name: str) -> Any:
    # Importing torch takes a second, which commands that do not translate should not pay.
    if name == "Translator":
        from nmtflow.translator import Translator

        return Translator
    if name == "SNAKEFILE":
        from nmtflow.pipeline.paths import SNAKEFILE

        return SNAKEFILE
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

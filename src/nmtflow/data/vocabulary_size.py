"""The default vocabulary sizes. Planning a run needs them, so this module imports little."""

import math

DEFAULT_WORD_COUNT = 50_000


def choose_subword_count(pair_count: float) -> int:
    """Return about 6,000 for 30,000 pairs, and 32,000 from a million."""
    return min(32_000, max(1_000, round(35 * math.sqrt(pair_count) / 1000) * 1000))

"""Sentence lengths in any script, and the length ratio that is typical of a corpus."""

import math
import re
import statistics
from collections.abc import Iterable

import regex

from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.formats import TranslationUnit

CALIBRATION_SIZE = 10_000
"""The number of leading pairs of a corpus from which its length ratio is estimated."""
MIN_CALIBRATION_LENGTH = 4
"""Pairs with fewer words on both sides are not used, since their ratio is mostly 1."""
PRIOR_PAIR_COUNT = 5
"""A pseudo-count of pairs with a ratio of 1, which limits the effect of a very small sample."""
MIN_CALIBRATED_RATIO = 1.2
"""A typical ratio between this value and its inverse is treated as 1."""
RATIO_SMOOTHING = 2
"""Added to both word counts in the length ratio: 1 word against 3 does not indicate noise."""

_LOGOGRAPHIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}ー・"
_UNSPACED_ALPHABETIC = r"\p{Line_Break=Complex_Context}\p{Tibetan}\p{Javanese}\p{Balinese}"
_CHARACTERS_PER_WORD = {
    regex.compile(f"[{_LOGOGRAPHIC}]+"): 2,
    regex.compile(f"[{_UNSPACED_ALPHABETIC}]+"): 6,
}
_may_be_unspaced = re.compile("[\u0e00-\u1bff\u2e80-\uabff\uf900-\U0003ffff]").search
"""A fast superset of the patterns above and below, using `re`."""
_WORD_SEPARATOR = regex.compile(r"[\u1361\u3000-\u303f\uff00-\uff20]")


class RatioLimit:
    """The range of length ratios that is accepted in a corpus with the given `typical_ratio`.

    For the side that is typically shorter, `max_ratio` applies after scaling by the typical ratio.
    For the longer side the limit is raised only as far as needed to leave a margin of
    `max_ratio ** (2 / 3)` above the typical ratio, since a higher limit passes misaligned pairs.
    """

    def __init__(self, max_ratio: float, typical_ratio: float) -> None:
        self._max_ratio = max_ratio
        self._target_per_source, self._source_per_target = (
            ratio if ratio < 1 else max(1.0, ratio / max_ratio ** (1 / 3))
            for ratio in (typical_ratio, 1 / typical_ratio)
        )

    def is_exceeded(self, source_length: int, target_length: int) -> bool:
        expected_source_length = target_length * self._source_per_target
        expected_target_length = source_length * self._target_per_source
        return source_length + RATIO_SMOOTHING > self._max_ratio * (
            expected_source_length + RATIO_SMOOTHING
        ) or target_length + RATIO_SMOOTHING > self._max_ratio * (
            expected_target_length + RATIO_SMOOTHING
        )


def measure_lengths(text: str) -> tuple[int, int]:
    """Return the word count of `text` and the character count of its longest word.

    For scripts that are written without spaces, the word count is derived from the character count.
    """
    unspaced_word_count = 0
    if not text.isascii() and _may_be_unspaced(text):
        for run_pattern, word_length in _CHARACTERS_PER_WORD.items():
            spaced_text, run_count = run_pattern.subn(" ", text)
            character_count = len(text) - len(spaced_text) + run_count
            unspaced_word_count += math.ceil(character_count / word_length)
            text = spaced_text
        text = _WORD_SEPARATOR.sub(" ", text)
    words = text.split()
    return len(words) + unspaced_word_count, max(map(len, words), default=0)


def estimate_length_ratio(units: Iterable[TranslationUnit]) -> float:
    """Return the typical number of target words per source word in `units`.

    The estimate is a median, so misaligned pairs do not bias it.
    """
    lengths = (
        [measure_lengths(strip_annotations(side))[0] for side in (unit.source, unit.target)]
        for unit in units
        if not unit.drop_reason and unit.source != unit.target
    )
    log_ratios = [
        math.log(target_length / source_length)
        for source_length, target_length in lengths
        if source_length and target_length
        if max(source_length, target_length) >= MIN_CALIBRATION_LENGTH
    ]
    weight = len(log_ratios) / (len(log_ratios) + PRIOR_PAIR_COUNT)
    log_ratio = weight * statistics.median(log_ratios or [0])
    return math.exp(log_ratio) if abs(log_ratio) >= math.log(MIN_CALIBRATED_RATIO) else 1.0

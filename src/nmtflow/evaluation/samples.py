"""Selection of the test set lines whose word alignments the report shows."""

import math

MAX_SAMPLES = 200
MAX_SOURCE_LENGTH = 2000


def select_sample_indices(sources: list[str]) -> list[int]:
    """Return up to MAX_SAMPLES evenly spaced 0-based indices into `sources`.

    Lines of more than MAX_SOURCE_LENGTH characters are skipped.
    """
    indices = range(0, len(sources), math.ceil(len(sources) / MAX_SAMPLES))
    return [index for index in indices if len(sources[index]) <= MAX_SOURCE_LENGTH]

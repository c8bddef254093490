"""Measure how many correct and how many misaligned pairs the length filters drop.

Usage: python benchmarks/length_filter.py PAIR CORPUS...

The corpora are assumed to be clean. A misaligned pair joins the sides of two random pairs.
"""

import random
import sys
from pathlib import Path

from nmtflow.config.data import CleaningConfig
from nmtflow.config.names import split_language_pair
from nmtflow.corpus.filters import PairFilter
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.lengths import CALIBRATION_SIZE
from nmtflow.corpus.read import read_dataset

LENGTH_REASONS = ("length", "ratio", "long word")


def main() -> None:
    languages = split_language_pair(sys.argv[1])
    pairs = [pair for path in sys.argv[2:] for pair in read_dataset(Path(path), *languages)]
    rng = random.Random(1)
    misaligned_pairs = [(rng.choice(pairs)[0], rng.choice(pairs)[1]) for _ in range(10_000)]
    sample = [TranslationUnit(*pair) for pair in pairs[:CALIBRATION_SIZE]]
    pair_filter = PairFilter(CleaningConfig(), *languages, sample)
    for name, rows in {"correct": pairs, "misaligned": misaligned_pairs}.items():
        drop_count = sum(pair_filter.get_drop_reason(*row) in LENGTH_REASONS for row in rows)
        print(f"{sys.argv[1]}: {drop_count / len(rows):.1%} of {len(rows):,} {name} pairs dropped")


if __name__ == "__main__":
    main()
